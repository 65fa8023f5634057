"""Finding an engine's arithmetic from its outputs alone. See docs/arithmetics.md.

A `study` of each op, scheme and dtype runs the probes of the op's `family`. A `descent` finds the
way that predicts their outputs, or else `room` is left. A `chart` tells which shapes have which.

It takes these steps:

- Probes are small methods in the form of recorded ones. A linear gets 11 shapes: one row and many,
  each rank, odd sizes, and K from 1 to 8,192. Most outputs depend on few choices, so one right
  guess makes some of them exactly right.
- A search changes one statement at a time, the most helpful first, until the probe passes.
- An accumulator is read from rows such as `1, 2^-j, -1`. The idea is from Fasi et al.
  (https://doi.org/10.7717/peerj-cs.330) and FTTN (https://arxiv.org/abs/2403.00232).
- Where shapes differ, it changes one size at a time, and bisects, until the switch is pinned down.
- Denormals get a probe of their own, and fresh random data must then pass under each rule.

It can find:

- casts of operands, scales, biases and outputs to f16, bf16, tf32, fp8 or any width from 5 to 20
  fraction bits, each to nearest, toward zero, ties away or to odd; and flushed denormals;
- activation quantizers per token, tensor, group, or block of 8 to 1,024, with their details;
- accumulators, Winograd's convolution, and the roundings and saturation of integer kernels;
- the rounded steps of attention, softmax, norms, means, RoPE, activations and quantize ops;
- the errors of functions, and tables over f16 for GELU, SiLU and sigmoid;
- switches of kernels by thresholds and multiples of M, N and K, by rank, axis and bias, and by a
  convolution's kernel, stride, groups and channels.

What leaves no trace in the outputs is not stated, such as a cast of the bias under a 16-bit
accumulator. A rule must hold for every output of its probes, so a statement that predicts values
can't cover a fault. Those that leave room could, so `room` and `accumulators` guard them. Attention
and the GRU get a narrow accumulator only if a linear, a convolution or a `bmm` has shown it.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath

import numpy as np

from opgauge import drafts
from opgauge.arithmetics.model import Arithmetic
from opgauge.checking.providers import DEFAULT_TIMEOUT, OutputProvider, choose_providers
from opgauge.errors import Interrupted, UsageError
from opgauge.fingerprinting import rules
from opgauge.fingerprinting.bench import Bench
from opgauge.fingerprinting.families import families
from opgauge.fingerprinting.family import Subject
from opgauge.fingerprinting.result import Doubt, Fingerprint, Row, Trait
from opgauge.fingerprinting.study import Study
from opgauge.judge.observation import INTERRUPTED, NOT_RUN
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.record.selection import choose

__all__ = ["Doubt", "Fingerprint", "Row", "fingerprint"]


def fingerprint(
    *,
    engine: str | None = None,
    command: str | Sequence[str] | None = None,
    engine_options: Mapping[str, str] | None = None,
    ops: Sequence[str] | None = None,
    schemes: Sequence[str] | None = None,
    dtypes: Sequence[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    verbose: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Fingerprint:
    """Probe an engine or a command, which are given as to `check`, for its arithmetic.

    `progress` is called with how many combinations of op, scheme and dtype are done, and of all.

    By default it probes all of the catalog's ops, schemes and dtypes; `moe` and `sdpa_grouped`
    follow the rules of the ops that they are made of. Up to 12 combinations always get all shapes.
    Among more, a weight format that is plain at three shapes gets no others, and an engine that
    takes over 0.05 s to build a method gets all shapes once for each kind of op, and then three.
    ExecuTorch is such an engine, and may take minutes until its programs are in the cache. After
    three probes have timed out, the remaining ops are listed as not probed.

    A row's cost is its error on random data over that of the recorded arithmetic, in which a
    float32 sum counts as erring by 2^-22. Ways that no size tells apart become `optional` rules.
    """
    if (engine is None) == (command is None) or not isinstance(engine, str | None):
        raise UsageError("give either one engine or a command")
    subjects = select(ops, schemes or list(drafts.schemes()), dtypes)
    options = engine_options or {}
    (provider,) = choose_providers(engine or (), None, command, options, timeout, verbose)
    with drafts.Runner(provider) as runner:
        return probe(runner, subjects, progress or (lambda done, total: None))


def select(
    ops: Sequence[str] | None, schemes: Sequence[str] | None, dtypes: Sequence[str] | None
) -> list[Subject]:
    """Linears come first, since what they show helps with the others.

    Without `schemes`, it leaves out the many that differ only in how a weight is stored.
    """
    known = sorted(families(), key=lambda op: (op != "linear", op))
    usual = [name for name, scheme in drafts.schemes().items() if not scheme.shortlisted]
    names = choose("op", ops, known), choose("scheme", schemes or usual, list(drafts.schemes()))
    wanted = choose("dtype", dtypes, list(METHOD_DTYPES))
    subjects = [
        Subject(op, scheme, dtype)
        for op, scheme in itertools.product(*names)
        for dtype in drafts.dtypes_under(op, scheme)
        if dtype in wanted
    ]
    if not subjects:
        raise UsageError("no op has these schemes and dtypes; see 'opgauge list ops'")
    return subjects


def probe(
    runner: drafts.Runner, subjects: Sequence[Subject], progress: Callable[[int, int], None]
) -> Fingerprint:
    """After Ctrl-C it raises Interrupted, with the fingerprint of the subjects that are done."""
    provider, bench = runner.provider, Bench(runner, len(subjects))
    studies: list[Study] = []
    progress(0, len(subjects))
    try:
        with np.errstate(all="ignore"):
            for study in _studies(bench, subjects):
                studies.append(study)
                progress(len(studies), len(subjects))
    except KeyboardInterrupt:
        provider.patience.give_up(INTERRUPTED)
        raise Interrupted(_fingerprint(provider, bench, studies, subjects)) from None
    return _fingerprint(provider, bench, studies, subjects)


def _studies(bench: Bench, subjects: Sequence[Subject]) -> Iterator[Study]:
    """Each once it is finished, until the engine is given up."""
    for _, package in itertools.groupby(subjects, lambda subject: subject[:2]):
        studies = [Study(bench, subject) for subject in package]
        requests = [study.first_requests() for study in studies]
        answers = iter(bench.run(list(itertools.chain(*requests))))
        for study, own in zip(studies, requests, strict=True):
            study.finish([next(answers) for _ in own])
            if bench.given_up:  # some of its probes never ran, so it can vouch for nothing
                study.traits = []
                study.doubts = [d for d in study.doubts if not d.reason.startswith(NOT_RUN)]
            yield study
        if bench.given_up:
            return


def _fingerprint(
    provider: OutputProvider, bench: Bench, studies: Sequence[Study], subjects: Sequence[Subject]
) -> Fingerprint:
    traits = [trait for study in studies for trait in study.traits]
    doubts = tuple(doubt for study in studies for doubt in study.doubts)
    declined = {
        (*study.subject,): study.declined
        for study in studies
        if study.declined is not None and not (study.traits or study.doubts)
    }
    about, stopped, left_out = _about(provider), None, []
    if bench.given_up:
        stopped = bench.given_up.reason.removeprefix(NOT_RUN)
        done = {*declined, *(trait.subject for trait in traits)}
        left_out = [subject for subject in subjects if subject not in done]
        about = f"Incomplete. {about}"
    arithmetic = Arithmetic(_name(provider), rules.rules_of(traits), about)
    found = tuple(_rows(traits)), doubts, declined, bench.probes, bench.is_brief
    return Fingerprint(provider.name, arithmetic, *found, stopped, tuple(left_out))


def _rows(traits: Sequence[Trait]) -> Iterator[Row]:
    for group, own in rules.alike(traits):
        words = "; ".join(rule.what for rule in rules.rules_for(group, own[0]))
        sums_plainly = not any(way.under("accumulator") or way.room for way in own[0].ways)
        if words and sums_plainly and all(map(_has_float_sums, own)):
            words += "; sums in float32"
        costs = [trait.cost_db for trait in own if trait.cost_db is not None]
        yield Row(*group, rules.written(own[0].spans), words, max(costs, default=None))


def _has_float_sums(trait: Trait) -> bool:
    subject = trait.subject
    is_integer = subject.is_static or any(map(subject.quantizes, trait.ways))
    return families()[subject.op].has_sums and not is_integer


def _name(provider: OutputProvider) -> str:
    """Without the folders of a user's file."""
    return "".join(filter(str.isprintable, PurePath(provider.name).name))


def _about(provider: OutputProvider) -> str:
    facts = ", ".join(f"{key} {value}" for key, value in provider.description.items())
    return "".join(filter(str.isprintable, f"Found by opgauge fingerprint, with {facts}"))
