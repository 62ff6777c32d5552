"""Panels as Rich text."""
