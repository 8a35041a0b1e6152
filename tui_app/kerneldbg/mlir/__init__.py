"""The syntax of MLIR: one parser, one model and a verifier. It needs no dialect."""
