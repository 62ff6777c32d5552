"""Figures as DOT, SVG and PNG."""
