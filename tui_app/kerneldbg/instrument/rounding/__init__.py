"""Code whose roundings are disturbed, to show how far a correct compiler could move a result."""
