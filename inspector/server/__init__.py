"""`onnx-inspector view`: the notebook's view in a browser, with a server in the kernel's place."""
