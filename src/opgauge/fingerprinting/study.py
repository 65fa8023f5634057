"""All that is asked of one op, in one scheme and one dtype."""

from collections.abc import Iterable, Iterator, Sequence

from opgauge.arithmetics.model import Arithmetic
from opgauge.drafts import Draft
from opgauge.fingerprinting import room
from opgauge.fingerprinting.bench import Answer, Bench
from opgauge.fingerprinting.chart import Region
from opgauge.fingerprinting.costs import cost_of
from opgauge.fingerprinting.data import ProbeData, Style
from opgauge.fingerprinting.evidence import Evidence
from opgauge.fingerprinting.families import families
from opgauge.fingerprinting.family import Subject
from opgauge.fingerprinting.inference import Inference
from opgauge.fingerprinting.probe import Probe, Sizes
from opgauge.fingerprinting.questions import questions
from opgauge.fingerprinting.result import Doubt, Trait
from opgauge.fingerprinting.rules import rules_of
from opgauge.fingerprinting.ways import PLAIN, Way
from opgauge.fingerprinting.weights import takes_floats
from opgauge.judge.observation import NoOutputs

_MOST_QUESTIONS, _CONFIRMATIONS = 32, 3
_FIRST_SHAPES = 3  # of a survey, which are all that a slow engine may get
_UNEXPLAINED = "no choice of precision gives its outputs"


class Study:
    def __init__(self, bench: Bench, subject: Subject) -> None:
        self.subject, self._family, self._bench = subject, families()[subject.op], bench
        self._inference = Inference(bench, self._family, subject)
        self.evidence = Evidence(self._inference, self._family.axes)
        self._survey, self._asked = self._family.survey(subject), list[Sizes]()
        self._early: list[tuple[Sizes, Style]] = []
        self._early_answers: Sequence[Answer] = ()
        self._is_brief = False
        self.traits: list[Trait] = []
        self.doubts: list[Doubt] = []
        self.declined: str | None = None  # the first reason that the engine gave

    def first_requests(self) -> list[tuple[Sizes, Draft]]:
        """Those of a package's subjects are run together. A program gets all that is likely."""
        self._early = [(self._survey[0], Style.MIXED)]
        if self._bench.is_program:
            self._early += [(sizes, Style.MIXED) for sizes in self._survey[1:]]
            self._early += [(self._survey[0], style) for style in self._denormal_styles(PLAIN)[:1]]
        return [self._request(*pair) for pair in self._early]

    def finish(self, first_answers: Sequence[Answer]) -> None:
        self._early_answers = first_answers
        self._ask(self._survey[:1])
        self._run_survey()
        for region in self._regions():
            self._confirm(self._with_denormals(self._with_adder(region), region), region)
        for probe in self.evidence.probes:
            if not self.evidence.ways_of(probe):
                where = " far from 1" if "wide" in probe.sizes else ""
                self._doubt(probe.sizes, room.plain_fault(probe, PLAIN) or _UNEXPLAINED + where)

    def _run_survey(self) -> None:
        """An engine that is slow to build a method gets all of it only once in each family."""
        bench, first = self._bench, self._survey[:_FIRST_SHAPES]
        if bench.has_many and takes_floats(self.subject) and not bench.given_up:
            self._ask(first)  # of dozens of weight formats, the plain and the declined get no more
            if all(probe.holds(PLAIN) for probe in self.evidence.probes):
                self._is_brief = True
                return
        if not self.evidence.probes and not bench.given_up:
            if not (bench.is_slow or self.doubts):  # it declined, and may take only some shapes
                self._ask(self._survey)
            elif self.subject.op == "linear" or not bench.is_slow:
                self._ask(first)
        if not self.evidence.probes or bench.given_up:
            return
        if bench.is_slow and self._family.axes and self._family in bench.surveyed:
            self._ask(first)
            if len(self.evidence.chart().regions) == 1:
                bench.is_brief = self._is_brief = True
                return
        self._ask(self._survey)
        bench.surveyed.add(self._family)

    def _regions(self) -> list[Region]:
        """It probes on, until each switch of kernels is pinned down."""
        known = self._bench.thresholds.setdefault(self._family, set())
        for _ in range(_MOST_QUESTIONS):
            chart = self.evidence.chart()
            if any(len(region.ways) > 1 for region in chart.regions):
                break
            wanted = questions(chart, self._resized, known)
            if (sizes := next((s for s in wanted if s not in self._asked), None)) is None:
                known.update(switch.test for switch in chart.switches)
                return chart.regions
            self._ask([sizes])
        return [self.evidence.as_one_region()]

    def _with_adder(self, region: Region) -> Trait:
        ways = region.ways
        if self._family.has_sums and len(ways) == 1 and not self._is_brief:
            longest = max((shape.sizes for shape in region.shapes), key=lambda sizes: sizes["K"])
            shapes = [_typical(region), longest][: 1 if self._bench.is_slow else 2]
            ways = [self._inference.sums.with_hidden(ways[0], shapes)]
        return Trait(self.subject, region.spans, tuple(ways))

    def _with_denormals(self, trait: Trait, region: Region) -> Trait:
        """If those of float32 show something unheard of, those of f16 may still tell."""
        sizes = _typical(region)
        for style in self._denormal_styles(trait.ways[0]):
            (probe,) = self._answers([sizes], style)
            if not isinstance(probe, Probe):
                self._note(sizes, probe)
            elif any(map(probe.holds, trait.ways)):
                break
            elif (extended := self._extended(trait, probe, tiny=True)) is not None:
                return extended
            else:
                self._doubt(sizes, f"{_UNEXPLAINED} for the tiniest numbers")
        return trait

    def _denormal_styles(self, way: Way) -> list[Style]:
        if not self._family.has_denormals(self.subject):
            return []
        # A quantizer would need a denormal scale, and what it does then is anyone's guess.
        only_f16 = self.subject.dtype == "f16" or self.subject.quantizes(way)
        return [Style.SMALL] if only_f16 else [Style.TINY, Style.SMALL]

    def _confirm(self, trait: Trait, region: Region) -> None:
        """What was fitted to the probes must pass on fresh random data, as a rule of its own."""
        if trait.ways == (PLAIN,):
            self.traits.append(trait)
            return
        sizes = _typical(region)
        for attempt in range(_CONFIRMATIONS):
            (probe,) = self._bench.run([self._request(sizes, Style.RANDOM, attempt)])
            if not isinstance(probe, Probe):
                self._note(sizes, probe)
            elif probe.passes(Arithmetic("", rules_of([trait]))):
                self.traits.append(trait._replace(cost_db=cost_of(probe)))
                return
            elif (extended := self._extended(trait, probe)) is None:
                break
            else:
                trait = extended
        self._doubt(sizes, f"random data does not confirm this: {rules_of([trait])[0].what}")

    def _extended(self, trait: Trait, probe: Probe, tiny: bool = False) -> Trait | None:
        way, *rest = trait.ways
        others = self.evidence.within(trait.spans, way)
        probe.choices = others[0].choices if others else probe.choices
        extend = self._inference.with_denormals if tiny else self._inference.extended
        extended = extend(way, probe, others)
        return None if extended is None else trait._replace(ways=(extended, *rest))

    def _ask(self, shapes: Iterable[Sizes]) -> None:
        count = len(self._asked)
        for sizes in shapes:
            self._asked += [sizes] * (sizes not in self._asked)
        new = self._asked[count:]
        for sizes, answer in zip(new, self._answers(new, Style.MIXED), strict=True):
            self._take(sizes, answer)

    def _answers(self, shapes: Sequence[Sizes], style: Style) -> Iterator[Answer]:
        missing = [self._request(s, style) for s in shapes if (s, style) not in self._early]
        fresh = iter(self._bench.run(missing))
        for pair in ((sizes, style) for sizes in shapes):
            yield (
                self._early_answers[self._early.index(pair)] if pair in self._early else next(fresh)
            )

    def _request(self, sizes: Sizes, style: Style, *key: int) -> tuple[Sizes, Draft]:
        data = ProbeData(style, self.subject.dtype, self.subject.op, sizes, *key)
        return sizes, self._family.build(self.subject, sizes, data)

    def _take(self, sizes: Sizes, answer: Answer) -> None:
        if isinstance(answer, Probe):
            self.evidence.add(answer)
        else:
            self._note(sizes, answer)

    def _note(self, sizes: Sizes, trouble: NoOutputs) -> None:
        if trouble.verdict == "unsupported":
            self.declined = self.declined or trouble.reason
        else:
            self._doubt(sizes, trouble.reason.partition("\n")[0])

    def _doubt(self, sizes: Sizes, reason: str) -> None:
        shown = {axis: sizes[axis] for axis in self._family.axes}
        self.doubts.append(Doubt(*self.subject, shown, reason))

    def _resized(self, sizes: Sizes, axis: str, size: int) -> Sizes:
        return self._family.resized(self.subject, sizes, axis, size)


def _typical(region: Region) -> Sizes:
    return region.shapes[0].sizes
