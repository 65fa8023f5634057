"""The translations of TFLite's built-in operators. Each file declares some."""
