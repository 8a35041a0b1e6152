"""Rewrites from expression to expression."""
