"""Fuzzing the importers of models, and the reader of their tensors."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import safetensors.numpy

import opgauge
from opgauge.auditing.groups import groups_of, translated
from opgauge.auditing.inputs import Inputs
from opgauge.auditing.store import Store
from opgauge.errors import Unsupported
from opgauge.models import read_model
from opgauge.models.assembly import assemble
from opgauge.models.model import Translation
from opgauge.package.spill import SpillFile
from tests.support.fuzzing.seeds import Seed, zipped
from tests.support.models import onnx_models, other_formats, tflite_models


class _ModelFile:
    """As a `Target`, but it makes its own seeds."""

    suffix: str

    def __init__(self, seeds: Sequence[Seed], folder: Path) -> None:
        self.path = folder / f"fuzzed{self.suffix}"

    def store(self, data: bytes) -> None:
        self.path.unlink(missing_ok=True)  # the last one may still be mapped
        self.path.write_bytes(data)

    def __call__(self, data: bytes) -> None:
        """Read it, make up its inputs, and translate each node."""
        self.store(data)
        model = read_model(self.path)
        with closing(SpillFile(None)) as file:
            store = Store(file, next(Inputs(model, None).choices()))
            for group in groups_of(model, model.tappable()):
                with suppress(Unsupported):
                    results = translated(model, group, store, Translation())
                    assemble("node", list(results.values()))
                    store.update({name: y.array for name, y in results.items()})


class Onnx(_ModelFile):
    suffix = ".onnx"

    def corpus(self) -> Iterator[bytes]:
        models = onnx_models.transformer(1, 4), onnx_models.qdq_cnn(), onnx_models.integer_cnn()
        return (model.SerializeToString() for model in models)


class Tflite(_ModelFile):
    suffix = ".tflite"

    def corpus(self) -> Iterator[bytes]:
        yield tflite_models.int8_cnn().content()


class Gguf(_ModelFile):
    suffix = ".gguf"

    def corpus(self) -> Iterator[bytes]:
        other_formats.write_gguf(self.path)
        yield self.path.read_bytes()


class Pt2(_ModelFile):
    """One JSON document of a sound archive. The first byte says which."""

    suffix = ".pt2"

    def corpus(self) -> Iterator[bytes]:
        other_formats.export_pt2(self.path)
        with zipfile.ZipFile(self.path) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.names = [name for name in self.members if name.endswith(".json")]
        return (bytes([n]) + self.members[name] for n, name in enumerate(self.names))

    def store(self, data: bytes) -> None:
        super().store(
            zipped(self.members | {self.names[sum(data[:1]) % len(self.names)]: data[1:]})
        )


class Tensors(_ModelFile):
    """A dump of a sound model. The first byte says in which format."""

    suffix = ".npz"

    def corpus(self) -> Iterator[bytes]:
        b = onnx_models.Builder()
        model = b.model(b.Relu(b.input("x", [2, 3])))
        self.model = onnx_models.saved(model, self.path.parent)
        tensors = onnx_models.every_tensor(model, onnx_models.feeds(model))
        for save in (np.savez, np.savez_compressed):
            save(self.path, **tensors)
            yield b"\0" + self.path.read_bytes()
        yield b"\1" + safetensors.numpy.save(tensors)

    def __call__(self, data: bytes) -> None:
        self.path = self.path.with_suffix(".safetensors" if sum(data[:1]) % 2 else ".npz")
        self.store(data[1:])
        opgauge.audit(self.model, tensors=self.path)


TARGETS = {"onnx": Onnx, "tflite": Tflite, "pt2": Pt2, "gguf": Gguf, "tensors": Tensors}
