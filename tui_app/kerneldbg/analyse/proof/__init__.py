"""Decides by integer sets whether two expressions are equal, and whether reads are in bounds."""
