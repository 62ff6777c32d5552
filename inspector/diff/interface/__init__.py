"""The inputs and outputs of two models: which stand for each other, and in what layout."""
