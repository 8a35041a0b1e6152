"""Stages, the graph that joins them, and how two of them compare."""
