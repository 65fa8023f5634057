"""The OpenVINO adapter: `layers`, `quantization` and `tensor_ops` translate, `engine` runs."""

import sys

# Importing OpenVINO imports its model converter, which starts its telemetry. It does without a
# converter whose import fails, and None in `sys.modules` makes an import fail.
for _module in ("openvino.tools.ovc", "openvino_telemetry"):
    sys.modules.setdefault(_module, None)  # type: ignore[arg-type]

from opgauge.engines.openvino.engine import OpenVinoEngine  # noqa: E402

__all__ = ["OpenVinoEngine"]
