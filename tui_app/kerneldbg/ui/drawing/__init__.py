"""How a pane turns rows of text into lines of the screen."""
