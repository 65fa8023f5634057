"""Finding an engine by name, without importing it."""

import inspect
import re
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from opgauge.discovery import named
from opgauge.engines.protocol import Engine
from opgauge.errors import OpgaugeError, UsageError, left_out, one_line, require_extra, unknown_name

ENTRY_POINT_GROUP = "opgauge.engines"


class _Known(NamedTuple):
    target: str
    description: str
    extra: tuple[str, ...] = ()  # its name, then the modules it brings


_EXECUTORCH = ("executorch", "executorch")
_BUILT_IN = {
    "c": _Known("opgauge.engines.c:CEngine", "opgauge's int8 and W8A32 kernels in C, on the host"),
    "cortex-m": _Known(
        "opgauge.engines.cortex_m:CortexMEngine", "the same C on a Cortex-M4, under QEMU"
    ),
    # It asks for its extra by itself, and only if no other build of the library is named.
    "ggml": _Known("opgauge.engines.ggml.engine:GgmlEngine", "ggml, the library of llama.cpp"),
    "int8": _Known("opgauge.engines.int8:Int8Engine", "opgauge's int8 lowering, in PyTorch"),
    "litert": _Known(
        "opgauge.engines.tflite.litert:LiteRtEngine",
        "LiteRT on the CPU, with its XNNPACK delegate",
        ("litert", "ai_edge_litert"),
    ),
    "mlx": _Known("opgauge.engines.mlx:MlxEngine", "MLX, on its default device", ("mlx", "mlx")),
    "ncnn": _Known("opgauge.engines.ncnn.engine:NcnnEngine", "ncnn on the CPU", ("ncnn", "ncnn")),
    "onnxruntime": _Known(
        "opgauge.engines.onnxruntime:OnnxRuntimeEngine",
        "ONNX Runtime on the CPU; int4 weights through MatMulNBits",
        ("onnxruntime", "onnxruntime", "onnx"),
    ),
    "openvino": _Known(
        "opgauge.engines.openvino:OpenVinoEngine",
        "OpenVINO's CPU plugin",
        ("openvino", "openvino"),
    ),
    "portable": _Known(
        "opgauge.engines.executorch.engine:PortableEngine",
        "ExecuTorch's portable kernels",
        _EXECUTORCH,
    ),
    "reference": _Known(
        "opgauge.engines.reference:ReferenceEngine", "opgauge's float64 reference, in NumPy"
    ),
    "tflite-micro": _Known(
        "opgauge.engines.tflite.micro:TfliteMicroEngine",
        "TFLite Micro's reference kernels, on the host",
        ("tflite-micro", "ai_edge_litert", "tflite_micro"),
    ),
    "torch": _Known("opgauge.engines.torch:TorchEngine", "PyTorch, replaying the stored graph"),
    "vulkan": _Known("opgauge.engines.vulkan:VulkanEngine", "opgauge's compute shaders"),
    "w8a32": _Known("opgauge.engines.w8a32:W8A32Engine", "opgauge's fused W8A32 ops, in PyTorch"),
    "xnnpack": _Known(
        "opgauge.engines.executorch.engine:XnnpackEngine",
        "ExecuTorch's XNNPACK delegate",
        _EXECUTORCH,
    ),
}


def _known() -> dict[str, _Known]:
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    return {p.name: _Known(f"{p.module}:{p.attr}", p.value) for p in plugins} | _BUILT_IN


def engines() -> dict[str, str]:
    """The built-in engines and those installed as entry points, with a line on each."""
    return {name: known.description for name, known in sorted(_known().items())}


def labelled(engine: str) -> tuple[str, str]:
    """What reports call an engine, and the engine. They differ if it is given as `LABEL=ENGINE`."""
    match = re.fullmatch(r"([\w-]+)=([\w-]+|.+:\w+)", engine)
    return (
        (match[1], match[2])
        if match and not Path(engine.rpartition(":")[0]).is_file()
        else (engine, engine)
    )


def locate(name: str) -> str:
    """`module:attribute` for an engine's name. Raises if it is unknown or lacks its extra."""
    if ":" in name:
        return name
    known = _BUILT_IN.get(name) or _known().get(name)
    if known is None:
        raise unknown_name("engine", name, engines())
    if known.extra:
        require_extra(known.extra[0], f"the engine {name}", *known.extra[1:])
    return known.target


def create(name: str, target: str, options: Mapping[str, str]) -> Engine:
    """Import and make an engine. This runs the user's code, so only a worker calls it."""
    try:
        engine = named(target)
        if inspect.isclass(engine) or (callable(engine) and not hasattr(engine, "load")):
            _check_options(engine, options)
            engine = engine(**options)
        elif options:
            raise UsageError("it takes no options")
    except Exception as error:
        error = left_out(error) or error
        kind = type(error) if isinstance(error, OpgaugeError) else UsageError
        raise kind(f"can't start the engine {name}: {one_line(error)}") from error
    if not callable(getattr(engine, "load", None)):
        raise UsageError(f"{name} is not an engine: it has no method load(method)")
    loaded: Engine = engine
    return loaded


def _check_options(factory: Any, options: Mapping[str, str]) -> None:
    parameters = inspect.signature(factory).parameters if options else {}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for key in options:
            if key not in parameters:
                raise (
                    unknown_name("option", key, parameters)
                    if parameters
                    else UsageError("it takes no options")
                )
