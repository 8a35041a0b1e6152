"""Dialogs and whole pages. They take what they show, and dismiss with a result."""
