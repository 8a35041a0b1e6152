"""Shrinks a failing step while it fails in the same way."""
