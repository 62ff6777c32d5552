"""Sentences for what the other stages found."""
