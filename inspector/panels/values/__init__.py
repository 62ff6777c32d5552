"""The tensor viewer."""
