"""What a drawing shows, as data. `composition` puts the other modules together."""
