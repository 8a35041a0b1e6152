"""The ways to draw inputs. `check/input_maker.py` chooses those that a stage meets."""
