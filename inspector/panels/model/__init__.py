"""The panels about one model."""
