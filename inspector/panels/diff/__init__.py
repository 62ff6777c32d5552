"""The panels about two models."""
