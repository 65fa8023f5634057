"""The translations of ONNX's operators, and of ONNX Runtime's own. Each file declares some."""
