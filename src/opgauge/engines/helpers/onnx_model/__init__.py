"""A method as an ONNX model: `translator` builds it from the translations in `ops`."""

from typing import TYPE_CHECKING

from opgauge.errors import require_extra
from opgauge.package import Method

if TYPE_CHECKING:
    import onnx


def to_onnx(method: Method) -> "onnx.ModelProto":
    """In opset 23, with no runtime's own ops. Quantization is QuantizeLinear and DequantizeLinear.

    The model's inputs and outputs are the method's, in order.
    """
    require_extra("onnxruntime", "to_onnx", "onnx")
    from opgauge.engines.helpers.onnx_model.translator import Translator

    return Translator(method).model()
