"""From a bug to its result: naming the cause, and saving the package that shows it.

A finding goes into `<op>_<scheme>.ptn`, with the reference's results for `golden` and `precise`:

    m1_n17_k32_f16           the smallest case
    m1_n17_k32_passes_f16    the nearest case that passed
    m1_n17_k32_larger1_f16   further failures, if the smallest is too small to name the cause on
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from opgauge.arithmetics.model import Arithmetic
from opgauge.drafts.stored import Stored
from opgauge.hunting import storing, wording
from opgauge.hunting.bug import Bug
from opgauge.hunting.duplicates import Diagnosed
from opgauge.hunting.parameters import Choice
from opgauge.hunting.trying import Tried
from opgauge.package import Package
from opgauge.results import Result
from opgauge.scratch import scratch_folder
from opgauge.verdicts import judge_package


class Keeper:
    """`rerun` gives the command that checks a result of a package again."""

    def __init__(
        self,
        engine: str,
        arithmetic: Arithmetic,
        out: Path | None,
        rerun: Callable[[Path, Result], str],
    ) -> None:
        self._engine, self._arithmetic, self._out, self._rerun = engine, arithmetic, out, rerun
        self._names: set[tuple[str, str]] = set()

    def diagnose(self, bug: Bug) -> Diagnosed:
        """A tiny case fits many causes by chance. Then its larger witnesses get a say."""
        (alone,) = self._judged([bug.smallest])
        if alone.worst and not alone.causes and alone.verdict == "fail" and bug.witnesses:
            result = _if_credible(self._with_witnesses(bug), bug)
            if result.causes:
                return Diagnosed(bug, result)
        bug.witnesses = []  # they add nothing, so the package goes without them
        return Diagnosed(bug, _if_credible(alone, bug))

    def _with_witnesses(self, bug: Bug) -> Result:
        """The smallest case's result. It takes on a cause that they agree on, if that fits it."""
        result, *larger = self._judged([bug.smallest, *bug.witnesses])
        named = [other for other in larger if other.causes]
        agreed = len(named) > 1 and len({other.cause_ids for other in named}) == 1
        if result.causes or not (agreed and bug.trigger):
            return result
        (excused,) = self._judged([bug.smallest], allow=named[0].cause_ids)
        if excused.verdict != "pass" and excused.cause_ids != named[0].cause_ids:
            return result
        details = ("The cause was named on larger cases with the same trigger.",)
        return replace(result, causes=named[0].causes, candidates=(), details=details)

    def keep(self, diagnosed: Diagnosed) -> Diagnosed:
        """At once, so that an interrupted hunt loses nothing. Its result gets its final name."""
        bug, result = diagnosed
        if self._out is None:
            name = self._methods(bug, result.package, {})[0].method.name
            return Diagnosed(bug, replace(result, method=name))
        path = self._out / f"{result.package}.ptn"
        self._out.mkdir(parents=True, exist_ok=True)
        with FileLock(self._out / ".opgauge.lock"):  # several hunts may share the folder
            earlier = storing.read(path)
            methods = self._methods(bug, result.package, earlier)
            case, together = bug.smallest.case, earlier | {m.method.name: m for m in methods}
            storing.write(path, case.domain.op, case["scheme"], list(together.values()))
        result = replace(result, method=methods[0].method.name, saved=str(path))
        return Diagnosed(bug, replace(result, rerun=self._rerun(path, result)))

    def _methods(self, bug: Bug, package: str, earlier: dict[str, Stored]) -> list[Stored]:
        """The smallest case first, under a name that no other case has, and then its neighbours."""
        for number in itertools.count(1):
            name = wording.name_of(bug) + f"_{number}" * (number > 1)
            own = _stored(bug.smallest, name)
            same = earlier.get(own.method.name, own).content() == own.content()
            if same and (package, own.method.name) not in self._names:
                break
        self._names.add((package, own.method.name))
        passing = [_stored(bug.nearest_pass, f"{name}_passes")] if bug.nearest_pass else []
        larger = (_stored(tried, f"{name}_larger{n}") for n, tried in enumerate(bug.witnesses, 1))
        return [own, *passing, *larger]

    def _judged(self, failures: Sequence[Tried], allow: Sequence[str] = ()) -> list[Result]:
        """On the outputs that the engine gave, since it may not give them again."""
        case = failures[0].case
        methods = [_stored(tried, f"case{number}") for number, tried in enumerate(failures)]
        outcomes = {m.method.name: t.outcome for m, t in zip(methods, failures, strict=True)}
        with scratch_folder() as folder:
            path = Path(folder, f"{case.domain.op}_{case['scheme']}.ptn")
            storing.write(path, case.domain.op, case["scheme"], methods)
            return judge_package(
                self._engine, Package(path), outcomes, allow=allow, arithmetic=self._arithmetic
            )


def _if_credible(result: Result, bug: Bug) -> Result:
    """A kernel that is right at the same sizes on ordinary values does write its outputs."""
    case = bug.smallest.case
    of_data = case.value_parameters
    of_data += [p for p in case.attributes if isinstance(p, Choice) and p.of_data]
    is_left_out = any(c.id in ("unwritten", "tail") and "leaves" in c.text for c in result.causes)
    if is_left_out and any(case[p.name] != p.simplest for p in of_data):
        return replace(result, causes=())
    return result


def _stored(tried: Tried, name: str) -> Stored:
    return Stored.of(tried.case.build(name)[0])
