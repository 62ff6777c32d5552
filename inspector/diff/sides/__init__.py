"""The kinds of thing that can be compared."""
