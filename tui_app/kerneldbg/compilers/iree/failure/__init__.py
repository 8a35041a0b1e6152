"""A failed compile: its source kernel, and a repair of the function that failed."""
