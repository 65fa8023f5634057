"""One ncnn layer as a net: its line of text, its weights as bytes, and running it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import ncnn
import numpy as np

from opgauge.errors import Unsupported
from opgauge.package.dtypes import F32, Array
from opgauge.scratch import scratch_folder

MAX_RANK = 4
# By the numbers in ncnn's table of operators. It reads a float only where it sees an exponent.
Parameters = Mapping[int, int | float | Sequence[int]]
_MAGIC = 7767517
_ARRAY_KEYS = -23300  # an array's number counts down from here
_TAGS = {F32: 0, np.dtype(np.int8): 0x000D4B38}


def plain(values: Array) -> bytes:
    """How a bias or a scale is stored: as float32, with nothing before it."""
    return values.astype("<f4").tobytes()


def raw(codes: Array) -> bytes:
    return codes.tobytes() + bytes(-codes.nbytes % 4)


def tagged(weights: Array) -> bytes:
    """How a matrix of weights is stored: after four bytes that give its type."""
    weights = weights if weights.dtype in _TAGS else weights.astype(F32)
    return _TAGS[weights.dtype].to_bytes(4, "little") + raw(weights)


@dataclass(frozen=True)
class Nets:
    """Makes nets with the same settings, and keeps the names of their layers."""

    settings: Mapping[str, bool]  # fields of ncnn's `Option`
    used: dict[str, None] = field(default_factory=dict)

    def in_float32(self) -> "Nets":
        """For an op that takes several layers, and should not round between them."""
        off = {key: False for key in self.settings if key.startswith(("use_fp16", "use_bf16"))}
        return replace(self, settings={**self.settings, **off})

    def run(self, kind: str, parameters: Parameters, *inputs: Array, weights: bytes = b"") -> Array:
        require_rank(max(array.ndim for array in inputs))  # before parameters that name axes
        return self.load(kind, parameters, weights, len(inputs))(*inputs)[0]

    def load(
        self, kind: str, parameters: Parameters, weights: bytes, inputs: int = 1, outputs: int = 1
    ) -> Callable[..., list[Array]]:
        net = ncnn.Net()
        net.opt.num_threads = 1
        for key, value in self.settings.items():  # before loading, which packs the weights
            setattr(net.opt, key, value)
        _check(net.load_param_mem(_text(kind, parameters, inputs, outputs)), f"read its {kind}")
        with scratch_folder() as folder:  # from memory, it reports no failure
            Path(folder, "weights").write_bytes(weights)
            _check(net.load_model(str(Path(folder, "weights"))), f"load its {kind}")
        self.used[kind] = None

        def run(*arrays: Array) -> list[Array]:
            with net.create_extractor() as extractor:
                for number, array in enumerate(arrays):
                    _check(extractor.input(f"in{number}", _mat(array)), "take an input")
                results = []
                for number in range(outputs):
                    status, mat = extractor.extract(f"out{number}")
                    _check(status, f"run its {kind}")
                    results.append(np.array(mat))
            return results

        return run


def require_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise Unsupported(f"ncnn takes at most {MAX_RANK} axes")


def _check(status: int, what: str) -> None:
    if status:
        raise RuntimeError(f"ncnn could not {what} (status {status})")


def _mat(array: Array) -> "ncnn.Mat":
    """ncnn takes float32 whatever its storage is, and int32 for indices and sums."""
    require_rank(array.ndim)
    own = np.array(array, np.int32 if array.dtype == np.int32 else F32, order="C", ndmin=1)
    return ncnn.Mat(own).clone()  # a Mat borrows its memory, and doesn't align its channels


def _text(kind: str, parameters: Parameters, inputs: int, outputs: int) -> str:
    sources, results = [f"in{n}" for n in range(inputs)], [f"out{n}" for n in range(outputs)]
    fields = [_field(key, value) for key, value in parameters.items()]
    lines = [str(_MAGIC), f"{inputs + 1} {inputs + outputs}"]
    lines += [f"Input {name} 0 1 {name}" for name in sources]
    lines += [" ".join([kind, "layer", str(inputs), str(outputs), *sources, *results, *fields])]
    return "\n".join(lines) + "\n"


def _field(key: int, value: int | float | Sequence[int]) -> str:
    if isinstance(value, Sequence):
        return f"{_ARRAY_KEYS - key}={','.join(map(str, [len(value), *value]))}"
    if not isinstance(value, float):
        return f"{key}={int(value)}"
    if not math.isfinite(value) or abs(value) > float(np.finfo(F32).max):
        raise Unsupported("ncnn's parameters are finite float32 numbers")
    return f"{key}={np.float32(value):.8e}"
