"""Both sides run whole, as they are, and their outputs are measured."""
