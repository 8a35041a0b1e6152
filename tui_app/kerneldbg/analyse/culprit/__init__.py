"""The first wrong value of a wrong stage, and the error of every value of a graph."""
