"""The Textual app: a thin face on the session."""
