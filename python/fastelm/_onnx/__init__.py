"""Fitted models as ONNX graphs. Nothing in the pipeline imports this."""
