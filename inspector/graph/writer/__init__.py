"""The writer: graph objects become protos and files."""
