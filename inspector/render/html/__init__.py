"""Panels and reports as HTML."""
