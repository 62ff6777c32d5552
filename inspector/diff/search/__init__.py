"""The search for inputs that show a difference which the samples hide."""
