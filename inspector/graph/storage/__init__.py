"""Where weights are stored, and the skeleton that refers to them."""
