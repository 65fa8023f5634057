"""The two things that must hold of every verdict, whatever the method and its data.

No false alarm: PyTorch's result passes, and so does any order of float32 summation.
No false comfort: zeros, a halved, a shuffled or a 10% larger result never pass.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

import opgauge
from opgauge.engines.torch import TorchEngine
from opgauge.judge.observation import Observation
from opgauge.package import Call
from opgauge.package.dtypes import is_float
from opgauge.reference.interpreter import Reference
from opgauge.results import Result
from opgauge.verdicts.hearing import Hearing
from tests.support import extremes
from tests.support.strangers import HONEST

SPOILED = {
    "zeros": lambda y, rng: np.zeros_like(y),
    "halved": lambda y, rng: y / 2,
    "shuffled": lambda y, rng: rng.permutation(y.ravel()).reshape(y.shape),
    "gain of 1.1": lambda y, rng: y * 1.1,
}
# A constant result can't be shuffled, nor zeros halved. So much of its RMS must have changed.
PLAIN = 0.08


def allowances(rng, share):
    """What `--allow` is given, for that `share` of the methods: one cause, or every cause."""
    ids = list(opgauge.causes())
    one = (ids[rng.integers(len(ids))],)
    allowed = [one, ("narrow-accumulator",), ids][rng.choice(3, p=[0.85, 0.12, 0.03])]
    return allowed if rng.random() < share else ()


def verdict_on(observation, outputs, allow=()):
    blank = Result(engine="", package="", method=observation.method.name, verdict="pass")
    observation = replace(observation, engine=outputs)
    with np.errstate(all="ignore"):
        hearing = Hearing(lambda name: observation, "bound", allow, trusted=True)
        return hearing.judge(observation, blank, causes=False)


@np.errstate(all="ignore")
def is_far(spoiled, honest):
    sides = (zip(*side, strict=True) for side in (honest, spoiled))
    for pair in zip(*sides, strict=True):
        right, wrong = (np.concatenate([y.ravel() for y in ys]).astype(float) for ys in pair)
        finite = np.isfinite(right)
        size = np.abs(right[finite]).max(initial=0)
        least = 64 * np.finfo(np.float32).tiny  # an honest kernel may flush what is below that
        if size > (least if is_float(pair[0][0].dtype) else 0):
            moved, whole = (np.linalg.norm(a[finite] / size) for a in (wrong - right, right))
            if not moved <= PLAIN * whole:
                return True
    return False


def _cancels_to_zero(observation):
    """Then every honest result is rounding noise, and so is a spoiled one."""
    exact = (Reference(observation.method)(*call.inputs) for call in observation.calls)
    return not any(y.any() for ys in exact for y in ys)


@np.errstate(all="ignore")
def false_comfort(observation, second_opinion, way, rng, counts, allowing=0.5):
    """What was said of spoiled outputs, if that was too kind.

    Where golden is mere rounding noise, zeros may be right. So they must be far from another
    honest result too.
    """
    golden, allow = observation.golden, allowances(rng, allowing)
    outputs = [[SPOILED[way](y.astype(float), rng).astype(y.dtype) for y in ys] for ys in golden]
    if not (is_far(outputs, golden) and is_far(outputs, second_opinion)):
        return []
    result = verdict_on(observation, outputs, allow)
    if result.verdict == "pass" and _cancels_to_zero(observation):
        counts["spoiled", "where the exact result is zero"] += 1
        return []
    counts["spoiled", result.verdict] += 1
    is_predicted = way == "gain of 1.1" and {c.id for c in result.allowed} - {"gain", "offset"}
    if result.verdict in ("fail", "inconclusive") or is_predicted:
        return []  # an allowed cause that predicts the gain errs that much itself
    allowed = "every cause" if len(allow) > 1 else allow
    return [f"{way} of {observation.method.name} gets {result.verdict}, allowing {allowed}"]


def on_generated(seed, allowing=0.5):
    """What breaks an invariant on one generated method, and a count of the verdicts."""
    method, inputs = extremes.generate(seed)
    rng, counts, broken = np.random.default_rng(seed), Counter(), []
    golden = [list(TorchEngine().load(method)(*inputs))]
    call = Call(method.name, list(inputs), golden[0], output_keys=["y"] * len(golden[0]))
    observation = Observation(method, [call], golden, golden, None)
    kernel = list(HONEST)[seed % len(HONEST)]
    honest = [HONEST[kernel].load(method)(*inputs)]
    for name, outputs in (("PyTorch", golden), (kernel, honest)):
        result = verdict_on(observation, outputs)
        counts["honest", result.verdict] += 1
        # Where rounding alone can ruin a result, a ruined one is rightly inconclusive.
        if result.verdict != "pass" and (name == "PyTorch" or result.verdict != "inconclusive"):
            broken.append(f"{name} on {method.name} gets {result.verdict}: {result.message}")
    way = list(SPOILED)[rng.integers(len(SPOILED))]
    return broken + false_comfort(observation, honest, way, rng, counts, allowing), counts


def on_recorded(package, name, seed, ways=tuple(SPOILED)):
    """The same for a method of a package."""
    observation = Observation.of(package, name, [])
    rng, counts = np.random.default_rng(seed), Counter()
    result = verdict_on(observation, observation.golden)
    counts["honest", result.verdict] += 1
    broken = [] if result.verdict == "pass" else [f"golden of {name} gets {result.verdict}"]
    for way in ways:
        broken += false_comfort(observation, observation.precise, way, rng, counts)
    return [f"{package.name}: {line}" for line in broken], counts
