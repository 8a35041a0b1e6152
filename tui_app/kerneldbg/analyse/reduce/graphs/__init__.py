"""Cuts a wrong step between two graphs down to a few ops, whatever their format."""
