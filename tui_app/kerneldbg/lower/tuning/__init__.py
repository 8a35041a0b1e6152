"""The optimising passes, and the analysis that they share."""
