"""The parts from which a model's ONNX graph is built. The onnx package loads on first use."""
