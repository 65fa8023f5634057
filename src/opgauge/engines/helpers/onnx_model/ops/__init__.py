"""One file for each family of ops. Each defines `TRANSLATIONS`, from a node to ONNX nodes."""
