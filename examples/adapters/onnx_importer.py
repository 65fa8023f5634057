"""An engine that takes ONNX models. ONNX's own evaluator stands in for your runtime."""

from onnx.reference import ReferenceEvaluator

from opgauge.engines import to_onnx


class Onnx:
    def load(self, method):
        model = ReferenceEvaluator(to_onnx(method))
        return lambda *inputs: model.run(None, dict(zip(model.input_names, inputs, strict=True)))
