"""From files to traces, and back."""
