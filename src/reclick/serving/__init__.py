"""A trained model in production: the ONNX export and the HTTP server."""
