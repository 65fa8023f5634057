"""Graphs that would do harm are declined by the engines that hand them to a library."""

import numpy as np
import pytest
import torch

from opgauge import Unsupported
from opgauge.engines import to_onnx
from opgauge.engines.helpers.torch_program import rebuild
from opgauge.engines.torch import TorchEngine
from opgauge.package import Graph, Method, Node, Output, Ref
from tests.support.helpers import spec

X = np.ones((1, 1, 2, 2), np.float32)
VAST = 1 << 20


def chain(*calls):
    """Each call may read `x`, or `y0`, `y1`, ... All claim to give something as small as `x`."""
    nodes = tuple(
        Node(f"y{i}", op if op.startswith("operator") else f"aten.{op}", args, (Output(f"y{i}"),))
        for i, (op, args) in enumerate(calls)
    )
    specs = dict.fromkeys(["x", *(node.name for node in nodes)], spec(X))
    return Method("forward", Graph(nodes, ("x",), (nodes[-1].name,), specs))


def replayed(method):
    return TorchEngine().load(method)(X)[0]


def rebuilt(method):
    return rebuild(method)(torch.from_numpy(X))[0].numpy()


def spread(*size):
    return "expand.default", {"self": Ref("x"), "size": list(size)}


def counts(value):
    return "full.default", {"size": [1], "fill_value": value, "dtype": np.dtype(np.int64)}


ATTENTION = dict.fromkeys(["query", "key", "value"], Ref("y0"))
HARMFUL = {
    "prints": ("not a pure", [("_print.default", {"s": "hello"})]),
    "reads a file": ("not a pure", [("from_file.default", {"filename": __file__, "size": 4})]),
    "reads stale memory": ("not a pure", [("empty.memory_format", {"size": [4]})]),
    "draws": ("not a pure", [("rand.default", {"size": [4]})]),
    "repeats a string": ("other than sizes", [("operator.mul", {"0": "x", "1": VAST * VAST})]),
    "fills": ("limit", [("full.default", {"size": [VAST, VAST], "fill_value": 1.0})]),
    "names a device": ("limit", [("zeros.default", {"size": [VAST, VAST], "device": "cpu"})]),
    "pads": ("limit", [("constant_pad_nd.default", {"self": Ref("x"), "pad": [VAST] * 4})]),
    "adds up": (
        "limit",
        [spread(1 << 14, 1 << 14, 2, 2), *[("neg.default", {"self": Ref("y0")})] * 2],
    ),
    "is vast only inside an op": (
        "limit",
        [
            ("repeat.default", {"self": Ref("x"), "repeats": [1, 1, VAST, 1]}),
            ("scaled_dot_product_attention.default", ATTENTION),
        ],
    ),
    "takes its size from data": (
        "can't be foreseen",
        [counts(VAST * VAST), ("repeat_interleave.Tensor", {"repeats": Ref("y0")})],
    ),
}


@pytest.mark.parametrize("run", [replayed, rebuilt])
@pytest.mark.parametrize("name", HARMFUL)
def test_a_harmful_graph_is_declined(run, name, capfd):
    reason, calls = HARMFUL[name]
    with pytest.raises(Unsupported, match=reason):
        run(chain(*calls))
    assert "hello" not in capfd.readouterr().out


@pytest.mark.parametrize("run", [replayed, rebuilt])
def test_a_mask_may_choose_the_size_of_a_result(run):
    method = chain(
        ("gt.Scalar", {"self": Ref("x"), "other": 0}),
        ("index.Tensor", {"self": Ref("x"), "indices": [Ref("y0")]}),
    )
    assert run(method).tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("run", [replayed, rebuilt])
def test_a_package_does_not_choose_the_device(run):
    assert run(chain(("ones.default", {"size": [2], "device": "cuda"}))).tolist() == [1, 1]


def test_a_vast_graph_never_becomes_an_onnx_model():
    with pytest.raises(Unsupported, match="limit"):
        to_onnx(chain(*HARMFUL["pads"][1]))


def test_no_name_from_a_package_reaches_generated_python():
    name = "x); import os #"
    node = Node(name + "!", "aten.neg.default", {"self": Ref(name)}, (Output(name + "!"),))
    specs = dict.fromkeys([name, node.name], spec(X))
    method = Method(name, Graph((node,), (name,), (node.name,), specs))
    assert "import os" not in rebuild(method).code
    assert (rebuilt(method) == -X).all()
