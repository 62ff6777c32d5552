"""The nodes between pairs: found, cut out and put back."""
