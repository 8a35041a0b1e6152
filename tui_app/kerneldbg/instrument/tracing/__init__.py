"""A copy of a module that logs each number it computes, with the events that it came from."""
