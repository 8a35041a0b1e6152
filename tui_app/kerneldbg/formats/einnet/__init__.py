"""EinNet derivations: one JSON file for each stage."""
