"""LiteRT on `.tflite` models and parts of them, for an audit."""

from ai_edge_litert.interpreter import Interpreter

from opgauge.engines.helpers.wrapped_model import unwrapped
from opgauge.engines.protocol import Kernel
from opgauge.engines.tflite.litert import LiteRtEngine
from opgauge.errors import Unsupported
from opgauge.package import Method
from opgauge.package.dtypes import Array


class ModelFiles(LiteRtEngine):
    """A method's inputs and results are the model's, in their order."""

    def __init__(self, kernels: str = "xnnpack") -> None:
        super().__init__(kernels)

    def describe(self) -> dict[str, str]:
        return {key: value for key, value in super().describe().items() if key != "dequantize_int8"}

    def load(self, method: Method) -> Kernel:
        content = unwrapped(method)
        source = {"model_content" if isinstance(content, bytes) else "model_path": content}
        interpreter = Interpreter(**source, experimental_op_resolver_type=self._resolver)

        def kernel(*inputs: Array) -> list[Array]:
            pairs = list(zip(interpreter.get_input_details(), inputs, strict=True))
            for tensor, array in pairs:
                if tuple(tensor["shape"]) != array.shape:
                    interpreter.resize_tensor_input(tensor["index"], array.shape)
            try:
                interpreter.allocate_tensors()
            except RuntimeError as error:
                if "unresolved custom op" in str(error) or "Select TensorFlow op" in str(error):
                    raise Unsupported("LiteRT does not know this op") from error
                raise
            for tensor, array in pairs:
                interpreter.set_tensor(tensor["index"], array)
            interpreter.invoke()
            return [interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]

        return kernel
