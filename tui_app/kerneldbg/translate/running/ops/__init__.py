"""The translations, by dialect. Every module here is imported, and registers its own ops."""
