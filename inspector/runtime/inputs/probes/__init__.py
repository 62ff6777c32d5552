"""Further generated samples, chosen to show differences that the first sample would hide."""
