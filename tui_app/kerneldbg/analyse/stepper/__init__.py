"""An interpreter of the loop level that can stop anywhere, and go back."""
