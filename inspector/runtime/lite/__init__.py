"""`.tflite` and `.circle` files: their runs on their own runtime, and their meaning in ONNX."""
