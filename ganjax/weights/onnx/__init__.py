"""ONNX files from JAX functions of pictures. It needs the `onnx` extra."""
