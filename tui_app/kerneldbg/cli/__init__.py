"""The command line. Commands import the engine only when they run, so `--help` is quick."""
