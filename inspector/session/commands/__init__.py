"""The commands of a session, and the one table that lists them."""
