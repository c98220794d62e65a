"""A model as ONNX. `exporting` writes the folder, and `runtime` scores with it, without PyTorch."""
