"""Model files, read as nodes that can each be translated to opgauge's graph.

    model = read_model("model.onnx")
    results = model.translate(node, tensors, Translation())   # `Tensor`s, which know their ops
    method = assemble("name", results).method

A folder for each format has its reader and its ops. The files beside them are what formats share.
A model is untrusted: nothing in it is evaluated, imported or unpickled.
"""

import importlib
from pathlib import Path

from opgauge.errors import OpgaugeError, PackageError, UsageError, one_line, require_extra
from opgauge.models.model import Model

# By suffix: the module with `read`, the extra that it needs, and that extra's library.
_FORMATS = {
    ".onnx": ("onnx", "onnxruntime", "onnx"),
    ".tflite": ("tflite", "litert", "ai_edge_litert"),
    ".pt2": ("pt2", "", ""),
    ".gguf": ("gguf", "gguf", "gguf"),
}


def read_model(path: Path) -> Model:
    """Raises PackageError, with the path, for a file that is damaged or past a limit."""
    if path.is_dir() or (suffix := path.suffix.lower()) not in _FORMATS:
        raise UsageError(f"{path}: audit takes a model as .onnx, .tflite, .pt2 or .gguf")
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    module, extra, library = _FORMATS[suffix]
    if extra:
        require_extra(extra, f"reading {suffix}", library)
    read = importlib.import_module(f"opgauge.models.{module}").read
    with path.open("rb") as stream:
        if stream.read(24) == b"version https://git-lfs.":
            raise PackageError(f"{path}: it is only a Git LFS pointer; run: git lfs pull", path)
    try:
        model: Model = read(path)
    except OpgaugeError as error:
        raise PackageError(f"{path}: {error}", path) from error
    except Exception as error:  # the makers' parsers fail in many ways
        problem = f"it is damaged, or no {suffix} model ({one_line(error, 120)})"
        raise PackageError(f"{path}: {problem}", path) from error
    return model
