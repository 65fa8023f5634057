"""A model's inputs: those of `--inputs`, and plausible ones for the rest.

Token ids are random rows of the table that they index. Masks are ones, token types are zeros, and
positions count from 0. Floats are normal noise, or 1 for a scalar such as a speed. A dynamic batch
is 1 and a cache is empty, but a `.pt2` has the sizes that it was exported with. The summary says
which inputs were made up. For a dump, none ever is.
"""

import math
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from opgauge.auditing.tensor_files import read_tensors
from opgauge.errors import Unsupported, UsageError, unknown_name
from opgauge.models import limits
from opgauge.models.model import Input, Model
from opgauge.package.dtypes import Array, describe, is_float
from opgauge.report.text import some_of

# For a dynamic axis of tokens, of an image and of audio: the first choice, and then larger ones
# for a model that can't run on that.
_SIZES = ({"tokens": 16, "image": 64, "audio": 4000}, {"tokens": 128, "image": 224, "audio": 16000})
_AUDIO = re.compile("audio|wav|sample|input_values|signal")
_QUIET = re.compile("audio|wav|style|speaker|embed")  # their values are small
_NEAR = 4  # a table that token ids index is at most so many nodes from the input


class Inputs:
    def __init__(self, model: Model, path: Path | None) -> None:
        self._model, self.given = model, dict[str, Array]()
        if path is None:
            return
        stored = read_tensors(path, model)
        strays = [
            name for name in stored if name not in model.inputs and name not in model.producers
        ]
        missing = [name for name in model.inputs if name not in stored]
        if missing and (strays or len(missing) == len(model.inputs)):
            if not strays:
                raise UsageError(f"{path} has none of the model's inputs: {', '.join(missing)}")
            raise UsageError(f"{path}: {unknown_name('input', strays[0], missing)}")
        for name in filter(stored.__contains__, model.inputs):
            self.given[name] = fitted(stored[name], name, model.inputs[name], path)

    def choices(self) -> Iterator[dict[str, Array]]:
        """All inputs. A further choice has larger dynamic axes."""
        last = None
        for sizes in _SIZES:
            own = {name: self._one(name, sizes) for name in self._model.inputs}
            if (shapes := [array.shape for array in own.values()]) != last:
                yield own
            last = shapes

    def note(self, chosen: dict[str, Array]) -> list[str]:
        made = [
            f"{n} {describe(x.dtype, x.shape)}" for n, x in chosen.items() if n not in self.given
        ]
        listed = some_of(made, 4)
        return [f"Inputs were made up: {listed}. Give real ones with --inputs."] if made else []

    def _one(self, name: str, sizes: dict[str, int]) -> Array:
        if name in self.given:
            return self.given[name]
        declared = self._model.inputs[name]
        if not declared.ranked:
            raise UsageError(f"the model gives no shape for its input {name!r}; use --inputs")
        known = {
            axis: size
            for other, array in self.given.items()
            for axis, size in zip(self._model.inputs[other].shape, array.shape, strict=False)
            if axis and isinstance(axis, str)
        }
        shape = [
            axis if isinstance(axis, int) else _size(name, declared, place, known, sizes)
            for place, axis in enumerate(declared.shape)
        ]
        if math.prod(max(size, 1) for size in shape) > limits.ELEMENTS or len(shape) > 32:
            raise UsageError(
                f"the input {name!r} is over the limit of {limits.ELEMENTS:,} elements"
            )
        values = self._values(name, declared, shape, sizes["tokens"])
        return np.asarray(values).astype(declared.dtype)

    def _values(self, name: str, declared: Input, shape: list[int], tokens: int) -> Array:
        """A model does not say what its inputs mean, so their names and dtypes have to."""
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        dtype, word = declared.dtype, name.lower()
        if dtype.kind in "OSU":
            raise UsageError(f"the input {name!r} is text, which an audit can't give a model")
        if "mask" in word:
            return np.ones(shape)
        if dtype == np.bool_ or "token_type" in word or "segment" in word:
            return np.zeros(shape)
        if is_float(dtype) or dtype.kind not in "iu":
            if len(shape) < 2 and math.prod(shape) <= 4:  # a few numbers are a speed or a scale
                return np.ones(shape)
            return rng.normal(0, 0.1 if _QUIET.search(word) else 1, shape)
        if declared.is_codes or dtype.itemsize == 1:
            return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
        if "position" in word and shape:
            return np.broadcast_to(np.arange(shape[-1]), shape)
        if word == "sr" or "sample_rate" in word or "sampling_rate" in word:
            return np.full(shape, 16000)
        if re.search("len(gth)?s?($|_)", word):
            return np.full(shape, tokens)
        return rng.integers(0, _rows_of_table(self._model, name) or 2, shape)


def fitted(array: Array, name: str, declared: Input, path: Path) -> Array:
    sizes = zip(declared.shape, array.shape, strict=False)
    fits = array.ndim == len(declared.shape) and all(isinstance(a, str) or a == b for a, b in sizes)
    if declared.ranked and not fits:
        wanted = describe(declared.dtype, tuple("?" if n == "" else n for n in declared.shape))
        found = describe(array.dtype, array.shape)
        raise UsageError(f"{path}: {name!r} is {found}, but the model takes {wanted}")
    return array


def _size(
    name: str, declared: Input, place: int, known: dict[str, int], sizes: dict[str, int]
) -> int:
    """Of a dynamic axis: as in the given inputs or at export, or else by its name and place."""
    axis, rank = str(declared.shape[place]), len(declared.shape)
    word = axis.lower()
    if axis in known:
        return known[axis]
    if declared.example is not None:
        return declared.example[place]
    if "batch" in word or (
        place == 0 and (rank > 1 or "len" in name) and not re.search("seq|len|time", word)
    ):
        return 1
    if "past" in word and "+" not in word:  # an empty cache, so that masks need no other length
        return 0
    is_free_image = rank == 4 and all(isinstance(size, str) for size in declared.shape[2:])
    if "channel" in word or (is_free_image and place == 1):
        return 3 if is_float(declared.dtype) and rank == 4 else 1
    if rank >= 4 and "mask" not in name and "past" not in name:
        return sizes["image"]
    if _AUDIO.search(f"{name.lower()} {word}") and is_float(declared.dtype):
        return sizes["audio"]
    return next((size for other, size in known.items() if "seq" in other), sizes["tokens"])


def _rows_of_table(model: Model, name: str) -> int | None:
    """Of the smallest constant that is looked up by this input."""
    names, rows = [name], []
    for _ in range(_NEAR):
        readers = [node for own in names for node in model.readers.get(own, ())]
        for node in (node for node in readers if node.op.partition(" ")[0] in model.lookups):
            tables = (
                _stored_behind(model, own) for own in node.inputs if own and own in model.fixed
            )
            rows += [len(table) for table in tables if table is not None and table.ndim == 2][:1]
        if rows:
            break
        names = list({own for node in readers for own in node.outputs})
    return min(rows, default=None)


def _stored_behind(model: Model, name: str) -> Array | None:
    """A table may be dequantized or cast first."""
    if name not in model.constants and name in model.producers:
        name = next(iter(model.producers[name].inputs), "")
    try:
        return model.constants.get(name)
    except Unsupported:
        return None
