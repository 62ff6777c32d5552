"""Runtimes other than onnxruntime, each in a child process."""
