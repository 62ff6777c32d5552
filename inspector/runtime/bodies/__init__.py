"""Inside If, Loop, Scan and functions: a model laid flat along the course of one run."""
