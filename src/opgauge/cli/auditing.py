"""The options that only `opgauge audit` has."""

from argparse import ArgumentParser, Namespace
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs=1, metavar="MODEL", help="a .onnx, .tflite, .pt2 or .gguf file")
    add("--inputs", metavar="FILE", help=".npz or .safetensors (default: plausible ones)")
    add("--out", metavar="DIR", help="write each faulty node there, as a package")


def options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("inputs", "tensors", "out")}
