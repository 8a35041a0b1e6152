"""The Textual app: a thin face on the session."""

import os

# After a frame, Textual waits up to two periods before the next, even to answer a key.
os.environ.setdefault("TEXTUAL_FPS", "500")
