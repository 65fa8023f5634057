"""Writes a small classifier as an ONNX file, to audit: python model.py classifier.onnx"""

import sys

import numpy as np
import onnx

TEXT = """
<ir_version: 10, opset_import: ["" : 20]>
classifier (float[1, 64] features) => (float[1, 40] classes) {
    ["hidden"] sums = Gemm <transB = 1> (features, w1, b1)
    ["gelu"] activations = Gelu (sums)
    ["head"] logits = Gemm <transB = 1> (activations, w2, b2)
    ["softmax"] classes = Softmax (logits)
}
"""
SHAPES = {"w1": (128, 64), "b1": (128,), "w2": (40, 128), "b2": (40,)}

model, rng = onnx.parser.parse_model(TEXT), np.random.default_rng(0)
for name, shape in SHAPES.items():
    values = rng.standard_normal(shape, np.float32) / 8
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
onnx.save(model, sys.argv[1])
