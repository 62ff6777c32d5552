"""An eager PyTorch module, run and recorded. Only this package imports torch at its top."""
