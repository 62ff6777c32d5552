"""What is done with culprits: blame, repair and reproducers."""
