"""A model as ONNX. `writer` writes the folder, and `runtime` scores with it, without PyTorch."""
