"""Verdicts as plain data, which the judge fills and the reports read.

The JSON report is a `Report`, field for field, with two more at its root: `version`, and
`unsupported`, which has each `engine` and `reason` for methods that were not run, with its count of
`methods`. A package that `run` could not record is one `error` with the method `*`.
"""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Verdict: TypeAlias = Literal["pass", "differs", "fail", "error", "unsupported", "inconclusive"]
Rule: TypeAlias = Literal["bound", "ratio"]
Change: TypeAlias = Literal["added", "worse", "other", "better"]

VERDICTS: tuple[Verdict, ...] = ("pass", "differs", "fail", "error", "unsupported", "inconclusive")
WORST_FIRST: tuple[Verdict, ...] = (
    "fail",
    "error",
    "differs",
    "inconclusive",
    "unsupported",
    "pass",
)
# These say nothing of whether an engine is right, so a run of them alone does not pass.
UNDECIDED: tuple[Verdict, ...] = ("inconclusive", "unsupported")
RULES: tuple[Rule, ...] = ("bound", "ratio")
_SEVERITY = {"pass": 0, "differs": 1, "inconclusive": 2, "unsupported": 3, "fail": 4, "error": 4}


@dataclass(frozen=True)
class Finding:
    """A cause that reproduces an engine's outputs. `text` names the fitted parameters."""

    id: str
    kind: Literal["convention", "fault"]
    text: str
    node: str | None = None  # in a graph of several ops, the one node that has it


@dataclass(frozen=True)
class Accuracy:
    """Root-mean-square distances from `precise`, relative to its own size."""

    engine: float
    golden: float
    ratio_rule_holds: bool


@dataclass(frozen=True)
class ArithmeticUse:
    """What a declared arithmetic has to do with one method."""

    name: str  # empty for causes that were allowed without an arithmetic
    rules: tuple[str, ...] = ()  # those that hold for it, in words
    followed: bool = True  # False if it is closer to the recorded arithmetic
    # For a pass: by how many decibels its RMS error against `precise` exceeds golden's.
    cost_db: float | None = None


@dataclass(frozen=True)
class Element:
    """One element of an output, and what each party has there."""

    output: str  # such as "samples[3].calls[0].out[0]"
    index: tuple[int, ...]
    engine: float
    golden: float
    precise: float | None
    reference: float | None  # this and `allowance` under the bound rule only
    allowance: float | None
    inputs: tuple[float, ...] = ()  # of an elementwise op, what each input holds there


@dataclass(frozen=True)
class Statistics:
    """Errors against `precise`, with the line offset + gain * precise fitted to them."""

    rms: float
    largest: float
    offset: float
    gain: float
    not_finite: int  # elements that are NaN or infinite, and so in none of the above


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The size and place of the errors in a method's worst output. See judge/profile.py."""

    output: int
    dtype: str
    shape: tuple[int, ...]
    calls: int
    peak: float  # the largest error, in allowances
    # Level 0 is exact, and level n reaches 10^((n - 6) / 2) allowances, so 6 is the last inside the
    # bound. Level 19 is all that lies beyond level 18, and 20 is not finite.
    histogram: tuple[int, ...]  # how many elements are at each level
    heat_map: tuple[str, ...]  # for each row of cells, their highest levels as digits of base 36
    cell: tuple[int, int]  # how many rows and columns of the output one cell covers
    engine: Statistics | None = None  # None where `precise` has nothing to compare with
    golden: Statistics | None = None


@dataclass(frozen=True)
class Expected:
    """The entry of an expectation file that speaks of a method."""

    met: bool  # False if the method now passes
    reason: str
    place: str  # "file:line"


@dataclass(frozen=True)
class Before:
    """A method's verdict in the baseline, if it was there, and what has changed, if anything.

    `better` and `worse` follow the order pass, differs, inconclusive, unsupported, fail or error.
    `other` is another cause or node, `error` for `fail` or the reverse, or `inconclusive` after
    `fail`. Only a method that is unchanged or `better` is excused.
    """

    verdict: Verdict | None
    causes: tuple[str, ...]
    change: Change | None
    growth: str | None = None  # if it is `worse` for its size, by how much

    @classmethod
    def of(cls, old: "Result | None", new: "Result") -> "Before":
        if old is None or old.left_out:
            return cls(None, (), "added")
        ids = old.cause_ids
        if new.left_out and old.verdict == "error":
            return cls(old.verdict, ids, "other")  # nothing says that it still errs as it did
        if (old.verdict, new.verdict) == ("fail", "inconclusive"):
            return cls(old.verdict, ids, "other")  # the fault may only be out of sight
        if step := _SEVERITY[new.verdict] - _SEVERITY[old.verdict]:
            return cls(old.verdict, ids, "worse" if step > 0 else "better")
        same = new.verdict == old.verdict and new.explained_by(ids)
        return cls(old.verdict, ids, None if same and not _moved(old, new) else "other")


def _moved(old: "Result", new: "Result") -> bool:
    """Whether a cause is now in a node that was free of it. Older results name no node."""
    for finding in new.causes:
        nodes = {earlier.node for earlier in old.causes if earlier.id == finding.id}
        if finding.node and nodes and nodes.isdisjoint({finding.node, None}):
            return True
    return False


@dataclass(frozen=True, kw_only=True)
class Result:
    """The verdict on one method under one engine."""

    engine: str
    package: str  # the file's stem
    method: str
    verdict: Verdict
    rule: Rule | None = None  # None if there were no outputs to judge
    causes: tuple[Finding, ...] = ()
    allowed: tuple[Finding, ...] = ()  # causes that were needed to pass, and that `allow` names
    # If several explanations fit and nothing tells them apart, they are here and not in `causes`.
    candidates: tuple[tuple[Finding, ...], ...] = ()
    message: str = ""  # what is wrong, in a line
    details: tuple[str, ...] = ()  # what else is known
    left_out: bool = False  # an `error` only because the run was cut short before it
    note: str | None = None  # what the engine says of its kernel
    fallback: str | None = None  # why the ratio rule stood in for the bound rule
    outside: int = 0  # how many output elements are outside the bound of the recorded arithmetic
    # The smallest RMS error, as a share of the outputs' own RMS, that would not have passed.
    # It is infinite if no error would have been caught, and None if nothing was judged.
    resolution: float | None = None
    inputs: tuple[str, ...] = ()  # their dtypes and shapes, such as "f32[1, 2048]"
    sizes: dict[str, int] = field(default_factory=dict, hash=False)  # of a product: M, N and K
    # Of a hunt's finding: when it fails, if that was confirmed; what else than its sizes the
    # smallest case needs; and its package. The first lines of `details` say so in words.
    trigger: str | None = None
    attributes: dict[str, str | int | float | bool | None] = field(default_factory=dict, hash=False)
    saved: str | None = None
    # Of an audit: the model's nodes that it speaks of, their op, and the place of the node among
    # all, from 1. `effect` is the share by which its finding changes the model's outputs.
    # `package` is then the model's stem, and `method` the node's name, or "first + second".
    nodes: tuple[str, ...] = ()
    op: str | None = None
    place: int | None = None
    effect: float | None = None
    worst: Element | None = None
    accuracy: Accuracy | None = None
    arithmetic: ArithmeticUse | None = None
    rerun: str | None = None  # the command that checks just this method again
    expected: Expected | None = None
    outgrown: str | None = None  # how it exceeds the ceiling of an entry that is otherwise true
    before: Before | None = None  # None unless the run was compared with a baseline
    profile: Profile | None = field(default=None, repr=False)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.engine, self.package, self.method

    @property
    def cause_ids(self) -> tuple[str, ...]:
        """Of its causes, or else of all its candidates."""
        fits = (self.causes, *self.candidates)
        return tuple(sorted({finding.id for fit in fits for finding in fit}))

    def explained_by(self, ids: tuple[str, ...]) -> bool:
        """Whether it needs no cause but these. No ids stand for a result without a cause."""
        fits = [self.causes] if self.causes else self.candidates
        return any(all(finding.id in ids for finding in fit) for fit in fits) if fits else not ids

    @property
    def known(self) -> bool:
        """Whether an expectation file has this verdict, or the baseline has it or a worse one."""
        if self.before is not None and self.before.change in (None, "better"):
            return self.verdict != "pass"
        return self.expected is not None and self.expected.met

    def fails(self, *, strict: bool = False) -> bool:
        """Whether it fails the run."""
        bad = self.verdict != "pass" if strict else self.verdict in ("fail", "error")
        return bad and not self.known


@dataclass(frozen=True)
class Origin:
    """What a package was recorded from, and with which versions."""

    op: str
    scheme: str
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LayerCost:
    """What a scheme costs one layer that was captured from a model, whatever the engine."""

    package: str
    method: str
    model: str
    layer: str
    kind: str
    scheme: str
    dtype: str
    snr_db: float  # of `golden` against `precise`, which has the scheme's own weights
    unquantized_snr_db: float | None = None  # against the layer before it was quantized
    coverage: str | None = None  # what the cases of its model leave out


@dataclass(frozen=True)
class Shard:
    """Part `number` of `count`, for one engine. `selection` is a digest of all parts' methods."""

    engine: str
    number: int
    count: int
    selection: str


@dataclass(frozen=True)
class Tally:
    """The trials of a hunt, for one engine on one op under one scheme."""

    engine: str
    op: str
    scheme: str
    trials: int
    failed: int
    skipped: int  # the engine declined them, or opgauge could not judge them
    reason: str = ""  # the commonest for that

    @property
    def ran(self) -> bool:
        return self.trials > self.skipped


@dataclass(frozen=True)
class Audit:
    """The audit of a model on one engine. Its results have this `engine` and `package`."""

    engine: str
    package: str
    file: str
    nodes: int
    constant: int  # of those, how many only give constants or sizes, and have no result
    notes: tuple[str, ...] = ()  # on its inputs, and on what the engine fuses


@dataclass(frozen=True)
class Report:
    results: tuple[Result, ...]
    # For each engine, what it ran on: versions, the GPU, the CPU and its features.
    engines: dict[str, dict[str, str]] = field(default_factory=dict)
    packages: dict[str, Origin] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)  # of what did the judging
    layers: tuple[LayerCost, ...] = ()
    shards: tuple[Shard, ...] = ()
    # Set for a shard's own run, which need not be complete nor hold a method that ran.
    partial: bool = False
    gone: tuple[tuple[str, str, str], ...] = ()  # the keys of results that only the baseline has
    unmatched: tuple[str, ...] = ()  # the places of expectations that speak of no method here
    # Of a hunt, whose results are only its findings.
    trials: int | None = None
    seed: int | None = None
    tallies: tuple[Tally, ...] = ()
    audits: tuple[Audit, ...] = ()

    def gaps(self) -> list[str]:
        """What fails the run though no result does: a lost shard, or an unproven engine."""
        if self.partial:
            return []
        present: dict[tuple[str, int, str], set[int]] = {}
        for shard in self.shards:
            present.setdefault((shard.engine, shard.count, shard.selection), set()).add(
                shard.number
            )
        gaps = [
            f"{engine} has only shard{'s' * (len(numbers) > 1)} "
            f"{', '.join(map(str, sorted(numbers)))} of {count} for the selection {selection}"
            for (engine, count, selection), numbers in present.items()
            if len(numbers) < count
        ]
        verdicts: dict[str, set[Verdict]] = {}
        for result in self.results:
            verdicts.setdefault(result.engine, set()).add(result.verdict)
        for tally in filter(lambda tally: tally.ran, self.tallies):
            verdicts.pop(tally.engine, None)
        for engine, seen in verdicts.items():
            if seen == {"unsupported"}:
                gaps.append(f"{engine} ran no method")
            elif seen.issubset(UNDECIDED):
                gaps.append(f"{engine} has shown nothing: every method that it ran is inconclusive")
        return gaps

    def passed(self, *, strict: bool = False) -> bool:
        """Whether nothing failed that was not known to, and nothing is missing."""
        return not self.gaps() and not any(r.fails(strict=strict) for r in self.results)
