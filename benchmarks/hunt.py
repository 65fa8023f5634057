"""How well `opgauge hunt` finds, shrinks and explains faults, and whether it cries wolf.

    python -m benchmarks.hunt field|planted|honest|speed [--help]

Times are CPU seconds of the hunt and its engine together. docs/benchmarks.md has the results.
`planted` and `honest` can be ended with Ctrl-C, and then count what they have done.
"""

import argparse
import contextlib
import itertools
import random
import statistics
import tempfile
import time
from collections import Counter

import numpy as np
import psutil

import opgauge
from opgauge import drafts
from opgauge.arithmetics.model import RECORDED
from opgauge.checking.providers import choose_providers
from opgauge.hunting.search import Search
from opgauge.hunting.selection import domains
from opgauge.hunting.trying import Tester
from tests.support.field_faults import FAULTS
from tests.support.planted import Plant, Planted
from tests.support.strangers import HONEST

HUNTED_FOR = 20  # seconds
PAIRWISE = HONEST["pairwise"]
_RUNNING_OUT = 8000  # trials, which take about that long


def cpu():
    """So far, in this process and in all below it."""
    own = psutil.Process()
    total = 0
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def seconds_to_fail(tester, op, seed):
    """Until the first failing trial of a hunt in all schemes and dtypes; inf if time runs out."""
    search, start = Search(tester, domains(op, None, None, {}), seed), cpu()
    batches, failed = itertools.chain.from_iterable(search.rounds()), False
    while (seconds := cpu() - start) <= HUNTED_FOR and not failed:
        track, count = next(batches)
        failed = any(tried.symptom for tried in track.run(tester, count, []))
    return seconds if seconds <= HUNTED_FOR else float("inf")


def field(options):
    print(f"{'fault':32} found in {HUNTED_FOR} s   median   slowest")
    for name in options.faults or FAULTS:
        engine = "tests.support.field_faults:Imitation"
        (provider,) = choose_providers(engine, None, None, {"fault": name}, 60, False)
        with drafts.Runner(provider) as runner:
            tester = Tester(runner, RECORDED)
            times = [seconds_to_fail(tester, FAULTS[name].op, s) for s in range(options.seeds)]
        found = f"{sum(map(np.isfinite, times))} of {len(times)}"
        print(
            f"{name:32} {found:>13} {statistics.median(times):8.2f} {max(times):9.2f}", flush=True
        )


def random_case(op, rng):
    """What a plain test would draw: sizes up to 128, normal values, and the usual attributes."""
    m, n, k = rng.integers(1, 129, 3)
    scheme = rng.choice([s for s in drafts.schemes() if drafts.dtypes_under(op, s)])
    dtype, normal = rng.choice(drafts.dtypes_under(op, scheme)), rng.standard_normal
    k += -k % drafts.schemes()[scheme].width_step
    bias, attributes = normal(n) if rng.random() < 0.5 else None, {}
    match op:
        case "linear":
            operands = normal((m, k)), normal((n, k)), bias
        case "bmm":
            operands = normal((batch := rng.integers(1, 4), m, k)), normal((batch, k, n))
        case "rms_norm":
            operands = normal((m, n)), bias
        case _:
            names = {"stride": 1, "padding": 0, "dilation": 1}
            attributes = {name: int(least + rng.integers(2)) for name, least in names.items()}
            operands = normal((1, k, m)), normal((n, k, min(3, (m + 1) // 2))), bias
    return drafts.draft(op, scheme, dtype, *operands, **attributes)


def plain_test_finds(number, seconds):
    """With `assert_close`'s tolerances, against the same kernel without the fault."""
    rtols = {"float32": 1.3e-6, "float16": 1e-3, "bfloat16": 1.6e-2}
    rng, end = np.random.default_rng(number), time.process_time() + seconds
    while time.process_time() < end:
        case = random_case(Plant.numbered(number).op, rng)
        (right,) = HONEST["pairwise"].load(case.method)(*case.inputs)
        try:
            (got,) = Planted(number).load(case.method)(*case.inputs)
        except IndexError:
            return True
        if not np.allclose(got.astype(float), right.astype(float), rtols[got.dtype.name], 1e-5):
            return True
    return False


def marks_of(number):
    """What a hunt achieves on that planted fault, and its seconds."""
    plant, start = Plant.numbered(number), cpu()
    report = opgauge.hunt(
        engine="tests.support.planted:Planted",
        engine_options={"number": str(number)},
        ops=plant.op,
        trials=_RUNNING_OUT,
        seed=number,
        stop_after=1,
    )
    seconds, found = cpu() - start, next(iter(report.results), None)
    sizes = found and {axis: size for axis, size in found.sizes.items() if axis != "B"}
    stated = bool(found and found.trigger)
    marks = {"found": bool(found), "smallest": sizes == plant.smallest()}
    marks["true trigger"] = stated and plant.is_trigger(found.trigger)
    marks["all three"] = all(marks.values())
    if not marks["all three"]:
        print(number, plant, found and found.details[0], flush=True)
    marks["false trigger"] = stated and not marks["true trigger"]
    return marks | {"found by plain random shapes": plain_test_finds(number, seconds)}, seconds


def planted(options):
    counts, times = Counter(), []
    with contextlib.suppress(KeyboardInterrupt):
        for marks, seconds in map(marks_of, range(options.first, options.first + options.count)):
            counts.update(marks)
            times.append(seconds)
    print(f"Of {len(times)} faults, in a median of {statistics.median(times):.1f} s each:")
    for name, count in counts.items():
        print(f"  {name}: {int(count)}")


class AnyHonest:
    """An engine that has another of the honest arithmetics for each method."""

    def __init__(self):
        self._rng = random.Random(0)

    def load(self, method):
        name = self._rng.choice(list(HONEST))
        kernel = HONEST[name].load(method)
        kernel.note = name
        return kernel


def honest(options):
    engine, start = options.engine or "benchmarks.hunt:AnyHonest", cpu()
    (provider,) = choose_providers(engine, None, None, {}, 600, False)
    trials = alarms = skipped = 0
    with contextlib.suppress(KeyboardInterrupt), drafts.Runner(provider) as runner:
        tester = Tester(runner, RECORDED)
        search = Search(tester, domains(options.ops, None, None, {}), options.seed)
        for track, count in itertools.chain.from_iterable(search.rounds()):
            for tried in track.run(tester, min(count, options.trials - trials), []):
                trials, case = trials + 1, tried.case
                alarms, skipped = alarms + bool(tried.symptom), skipped + bool(tried.skipped)
                if tried.symptom or tried.skipped:
                    own = {n: case[n] for n, p in case.parameters.items() if case[n] != p.simplest}
                    why = tried.skipped or getattr(tried.outcome, "note", None) or tried.symptom
                    print(track.domain.op, *case.flavour, own, case.seed, why, flush=True)
            if trials == options.trials:
                break
    seconds = cpu() - start
    print(f"{alarms} false alarms and {skipped} unjudged in {trials} trials, {seconds:.0f} s")


def speed(options):
    """Each figure is the difference of a long run and a short one, so that starting cancels."""
    engine, small = "benchmarks.hunt:PAIRWISE", {"M": (1, 16), "N": (1, 64), "K": (1, 128)}

    def timed(work):
        start = cpu()
        return work(), cpu() - start

    def hunted(trials, shape):
        return opgauge.hunt(engine=engine, ops="linear", shape=shape, trials=trials, seed=0).trials

    def recorded(cases):
        with tempfile.TemporaryDirectory() as folder:
            opgauge.generate(folder, ops=["linear"], cases=cases, jobs=1)
            return len(opgauge.check(folder, engine=engine).results)

    def rate(short, long):
        (few, first), (many, second) = timed(short), timed(long)
        return (many - few) / (second - first)

    hunted(100, small)
    fast = rate(lambda: hunted(100, small), lambda: hunted(options.trials, small))
    every = rate(lambda: hunted(100, {}), lambda: hunted(options.trials, {}))
    print(f"hunt: {fast:.0f} trials a second on small linears, {every:.0f} on all")
    slow = rate(lambda: recorded(["small"]), lambda: recorded(["small", *_SMALL_CASES]))
    print(
        f"record and check: {slow:.0f} methods a second; a hunt is {fast / slow:.0f} times as fast"
    )


_SMALL_CASES = ["n1", "unbatched", "zero_row", "odd*", "leading_batch*"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    for part, flags in {
        field: {"--seeds": 10, "--faults": None},
        planted: {"--count": 100, "--first": 0},
        honest: {"--trials": 100_000, "--seed": 0, "--ops": None, "--engine": ""},
        speed: {"--trials": 2100},
    }.items():
        own = parts.add_parser(part.__name__)
        own.set_defaults(run=part)
        for flag, default in flags.items():
            kind = {"nargs": "+"} if default is None else {"type": type(default)}
            own.add_argument(flag, default=default, **kind)
    arguments = parser.parse_args()
    arguments.run(arguments)
