"""TOSA, as MLIR 19 spells it and as version 1.0 does."""
