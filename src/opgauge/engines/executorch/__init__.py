"""The engines `portable` and `xnnpack`, which are in `engine`.

Nothing is imported here, since loading ExecuTorch is slow and the cache does without it.
"""
