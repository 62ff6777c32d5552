"""Two models compared by structure and weights, without a run and without trusting names."""
