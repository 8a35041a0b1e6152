"""The syntax of XLA's HLO text."""
