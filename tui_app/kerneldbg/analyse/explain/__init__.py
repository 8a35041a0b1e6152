"""Why one element has its value: the terms that make it, and how two stages differ in them."""
