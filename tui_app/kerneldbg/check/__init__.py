"""Decides whether a stage computes what its reference does."""
