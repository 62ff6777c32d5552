"""What people ship by: figures that take one sample at a time, and add up over many."""
