"""The part of ggml's C interface that the adapter calls.

The binding is our own, so that it serves any build: `ggml-python`'s, or that of a llama.cpp with
a GPU back end. It treats every structure as opaque, since their layouts change between versions.
"""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from opgauge.errors import Unsupported, UsageError, require_extra


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Feature(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


_C_TYPES: dict[str, Any] = {
    "void": None,
    "ptr": c_void_p,
    "text": c_char_p,
    "bool": c_bool,
    "int": c_int,
    "long": c_int64,
    "size": c_size_t,
    "float": c_float,
    "params": InitParams,
}

UNARY = (
    *("abs", "ceil", "cos", "elu", "exp", "expm1", "floor", "gelu", "gelu_erf", "hardsigmoid"),
    *("hardswish", "log", "neg", "relu", "sgn", "sigmoid", "silu", "sin", "softplus", "sqr"),
    *("sqrt", "tanh", "trunc"),
)
# What follows the context, for the functions that make a node of a graph.
_NODES = {
    **dict.fromkeys((*UNARY, "cont", "cumsum", "mean", "soft_max", "sum_rows"), "ptr"),
    **dict.fromkeys(("add", "sub", "mul", "div", "mul_mat", "get_rows"), "ptr ptr"),
    **dict.fromkeys(("norm", "rms_norm", "scale"), "ptr float"),
    **dict.fromkeys(("conv_2d_direct", "conv_2d_dw_direct"), "ptr ptr int int int int int int"),
    **dict.fromkeys(("concat", "conv_transpose_2d_p0"), "ptr ptr int"),
    "cast": "ptr int",
    "clamp": "ptr float float",
    "flash_attn_ext": "ptr ptr ptr ptr float float float",
    "group_norm": "ptr int float",
    "leaky_relu": "ptr float bool",
    "new_tensor_4d": "int long long long long",
    "permute": "ptr int int int int",
    "pool_2d": "ptr int int int int int float float",
    "repeat_4d": "ptr long long long long",
    "rope_ext": "ptr ptr ptr int int int float float float float float float",
    "soft_max_ext": "ptr ptr float float",
}
# By the name less `ggml_`: the result, and then the parameters.
_SIGNATURES = {
    **{name: f"ptr ptr {operands}" for name, operands in _NODES.items()},
    "version": "text",
    "init": "ptr params",
    "free": "void ptr",
    "nbytes": "size ptr",
    "nelements": "long ptr",
    "op_desc": "text ptr",
    "new_graph": "ptr ptr",
    "build_forward_expand": "void ptr ptr",
    "graph_n_nodes": "int ptr",
    "graph_node": "ptr ptr int",
    **dict.fromkeys(("mul_mat_set_prec", "flash_attn_ext_set_prec"), "void ptr int"),
    "backend_load_all_from_path": "void text",
    "backend_dev_count": "size",
    "backend_dev_get": "ptr size",
    "backend_dev_name": "text ptr",
    "backend_dev_description": "text ptr",
    "backend_dev_backend_reg": "ptr ptr",
    "backend_dev_init": "ptr ptr text",
    "backend_reg_get_proc_address": "ptr ptr text",
    "backend_supports_op": "bool ptr ptr",
    "backend_buft_name": "text ptr",
    "backend_alloc_ctx_tensors": "ptr ptr ptr",
    "backend_alloc_ctx_tensors_from_buft": "ptr ptr ptr",
    "backend_buffer_free": "void ptr",
    "backend_tensor_set": "void ptr ptr size size",
    "backend_tensor_get": "void ptr ptr size size",
    "backend_graph_compute": "int ptr ptr",
}


class Library:
    """`library.mul_mat(...)` calls `ggml_mul_mat`."""

    def __init__(self, given: str) -> None:
        """`given` is libggml or its folder. If it is empty, `ggml-python` has the library."""
        path = Path(given).expanduser() if given else _of_ggml_python()
        self.folder = (path.parent if path.is_file() else path).resolve()
        self._parts = [_load(self.folder, name) for name in ("ggml-base", "ggml")]

    def __getattr__(self, name: str) -> Any:
        found = (getattr(part, f"ggml_{name}", None) for part in self._parts)
        if (function := next(filter(None, found), None)) is None:
            raise Unsupported(f"this build of ggml has no ggml_{name}")
        function.restype, *parameters = (_C_TYPES[word] for word in _SIGNATURES[name].split())
        function.argtypes = parameters
        setattr(self, name, function)
        return function


def _of_ggml_python() -> Path:
    """Without importing it, which would bind a thousand functions."""
    require_extra("ggml", "ggml without the option library", "ggml")
    spec = find_spec("ggml")
    assert spec is not None
    return Path(next(iter(spec.submodule_search_locations or ["."])), "lib")


def _load(folder: Path, name: str) -> ctypes.CDLL:
    files = (folder / file for file in (f"lib{name}.so", f"lib{name}.dylib", f"{name}.dll"))
    if (path := next(filter(Path.is_file, files), None)) is None:
        hint = "name the folder of a build with BUILD_SHARED_LIBS=ON in the option library"
        raise UsageError(f"{folder} has no shared library {name}; {hint}")
    return ctypes.CDLL(str(path))
