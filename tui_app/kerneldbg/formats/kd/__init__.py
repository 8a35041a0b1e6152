"""Our own kernel text, `.kd`."""
