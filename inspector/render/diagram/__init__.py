"""Figures as text: boxes and edges in character cells, within a given width."""
