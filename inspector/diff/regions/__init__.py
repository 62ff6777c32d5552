"""The nodes between pairs: found, ranked, cut out and put back."""
