"""Expressions in NumPy: the judge's reference, and what folds a reader's constants."""
