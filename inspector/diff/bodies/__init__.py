"""Two models compared inside their If, Loop and Scan nodes and their functions."""
