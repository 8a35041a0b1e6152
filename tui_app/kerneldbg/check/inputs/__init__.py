"""The inputs that stages are tried on. `making.py` chooses them all."""
