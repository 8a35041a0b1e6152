"""Widgets. They take what they show, and post messages."""
