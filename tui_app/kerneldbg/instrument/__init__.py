"""Rewrites a module so that running it also reports on the run."""
