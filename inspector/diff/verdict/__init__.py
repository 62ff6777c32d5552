"""Whether the outputs agree."""
