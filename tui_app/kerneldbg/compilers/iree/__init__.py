"""IREE's dispatch functions: what they expect, and how to call them."""
