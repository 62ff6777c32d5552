"""What a front end shows of a state."""
