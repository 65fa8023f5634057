"""Our `native.rope`, with ExecuTorch's as the oracle."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from executorch.backends.native.custom_ops import rope_op

from opgauge import Unsupported
from opgauge.catalog import ops
from opgauge.catalog.modules import Rope
from opgauge.engines.torch import TorchEngine
from opgauge.native_ops import rope
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.record.trace import trace
from opgauge.torch_bridge import to_torch


@pytest.mark.parametrize("dtype", METHOD_DTYPES)
def test_every_case_has_the_node_and_the_values_of_executorchs_op(dtype):
    class Theirs(Rope):
        def forward(self, x, positions):
            return rope_op(x, positions, self.inv_freq, self.interleaved, self.scale)

    for case in ops()["rope"].cases():
        example = case.build(np.random.default_rng(0), METHOD_DTYPES[dtype])
        model, inputs = example.model, list(map(to_torch, example.samples[0]))
        oracle = Theirs(np.zeros(1), model.interleaved, model.scale)
        oracle.inv_freq = model.inv_freq
        ours, theirs = (trace("forward", module, inputs, {}) for module in (model, oracle))
        assert [node.op for node in ours.method.graph.nodes] == ["native.rope.default"]
        assert ours.method.graph == theirs.method.graph
        assert torch.equal(ours.outputs[0], theirs.outputs[0]), case.name


def test_ours_needs_no_executorch_and_leaves_it_the_name():
    """Claiming the namespace stands in for importing ExecuTorch, which takes many seconds."""
    script = (
        "import sys, torch, opgauge.native_ops;"
        "print('executorch' in sys.modules, hasattr(torch.ops.native, 'rope'));"
        "print(torch.library.Library('native', 'DEF').define('rope(Tensor x) -> Tensor'))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["False", "False", "rope"]


def test_more_frequencies_than_pairs_are_refused():
    x, positions = torch.ones(1, 1, 2, 8), torch.arange(2)[None]
    with pytest.raises(ValueError, match="at most D / 2"):
        rope(x, positions, torch.ones(5))
    method = trace("forward", Rope(np.ones(4), False, 1.0), [x, positions], {}).method
    with pytest.raises(Unsupported, match="at most D / 2"):
        TorchEngine().load(method)(x[..., :6].numpy(), positions.numpy())
