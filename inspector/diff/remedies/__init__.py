"""Remedies: edits of the candidate that each take away one kind of error."""
