"""Each op with a formula: PyTorch's kernel passes in every dtype, and a 16-bit store fails."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import torch

from opgauge import assertion
from opgauge.errors import Unsupported
from opgauge.judge.trial import Hypothesis, Trial
from opgauge.package.dtypes import F32
from opgauge.reference.formula import formulas, plain_name
from opgauge.reference.sites import Edit, Kind
from tests.support import aten_examples, aten_spellings
from tests.support.invariants import verdict_on

# These change something that is no result of theirs, so no graph holds them.
UNTRACEABLE = {"rrelu_eval", "batch_norm_legit", "resize_"}
EXAMPLES = [(e, False) for e in aten_examples.EXAMPLES if e.name not in UNTRACEABLE]
EXAMPLES += [(e, True) for e in aten_spellings.EXAMPLES]


def observed(example, as_called, dtype):
    with pytest.MonkeyPatch.context() as patch:
        if as_called:
            patch.setattr("opgauge.record.trace.core_form", lambda call: call)
            patch.setattr("opgauge.record.trace._IDENTITIES", set())
        return assertion.observe(example.function, example.inputs_in(dtype), [])


@np.errstate(all="ignore")
def assert_the_quick_look_meets_the_same_choices(observation):
    """The search for honest choices leaves out the bounds, and would never try one it can't see."""
    trial, seen = Trial(replace(observation, engine=observation.golden)), []

    def note(y, site):
        seen.append((site.scope.node, site.name, y.pending))
        return y

    noting = Hypothesis(edits=(Edit("", Kind.RESULT, note),))
    assert trial.fit(noting, rough=True).freedoms == trial.fit(noting).freedoms
    assert len(set(seen)) == len({place[:2] for place in seen})


@pytest.mark.parametrize(("example", "as_called"), EXAMPLES, ids=[e.name for e, _ in EXAMPLES])
def test_pytorch_passes_and_a_narrow_store_fails(example, as_called):
    for dtype in example.dtypes:
        observation = observed(example, as_called, dtype)
        result = verdict_on(observation, observation.golden)
        assert (result.verdict, result.rule) == ("pass", "bound"), (dtype, result.message)
        if dtype == torch.float16:
            assert_the_quick_look_meets_the_same_choices(observation)
        if dtype == torch.float32:
            for narrow in (ml_dtypes.bfloat16, np.float16)[: 1 + (result.resolution < 5e-5)]:
                [ys] = observation.golden
                stored = [y.astype(narrow).astype(F32) if y.dtype == F32 else y for y in ys]
                assert verdict_on(observation, [stored]).verdict == "fail", narrow


def test_every_formula_of_an_aten_op_has_an_example():
    graphs = (observed(*example, torch.float32).method.graph for example in EXAMPLES)
    tested = {plain_name(node.op) for graph in graphs for node in graph.nodes}
    ops = {name for name in formulas() if name.startswith("aten.")}
    # These give sizes, or their very input, so that a trace has no node for them.
    assert ops - tested == {"aten.sym_size", "aten.sym_numel", "aten.dropout", "aten.lift_fresh"}
    assert len(ops) >= 120


@pytest.mark.parametrize("name", sorted(UNTRACEABLE))
def test_what_no_graph_can_hold_is_refused_by_name(name):
    [example] = [e for e in aten_examples.EXAMPLES if e.name == name]
    with pytest.raises(Unsupported, match=r"aten\.\w+.* no functional form"):
        observed(example, False, torch.float32)
