"""Names how a stage is wrong, by trying known faults until one reproduces its outputs."""
