"""The reader: files and protos become skeletons and graph objects."""
