"""What compilers print."""
