"""Number formats, the three levels of IR and their printers. No I/O."""
