"""What a run found, as blocks of terminal lines. A block's first line can stand alone."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from opgauge.report.resolution import resolution_of
from opgauge.report.text import INDENT, Line, plural, some_of
from opgauge.report.topics import (
    Topic,
    allowance,
    fix,
    formerly,
    inputs_and_sizes,
    reason,
    state,
    topics,
    worst_element,
)
from opgauge.results import WORST_FIRST, Report, Result

_STYLES = {"fail": "bold red", "error": "bold red"}
_MESSAGE_LINES = 4  # at the end of a long message, such as a program's error output
Key = TypeVar("Key", bound=Hashable)


class Block(NamedTuple):
    title: Line
    body: list[Line]
    name: str  # a word or two, for when there is no room for more


def _grouped(
    results: Iterable[Result], keys: Callable[[Result], Iterable[Key]]
) -> list[tuple[Key, list[Result]]]:
    """The largest group first."""
    groups: dict[Key, list[Result]] = {}
    for result in results:
        for key in keys(result):
            groups.setdefault(key, []).append(result)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def findings(report: Report, strict: bool, known: bool, everything: bool) -> list[Block]:
    """Those that are `known`, or else the others: for each engine and topic, the worst first."""
    results = [
        r
        for r in report.results
        if r.known == known and (r.verdict != "unsupported" or r.fails(strict=strict))
    ]
    groups = _grouped(results, lambda r: [(r.engine, topic, reason(r)) for topic in topics(r)])
    groups.sort(key=lambda group: WORST_FIRST.index(group[0][1].verdict))
    return [_finding(topic, group, everything) for (_, topic, _), group in groups]


def changes(report: Report, everything: bool) -> list[Block]:
    """Against the expectations and the baseline."""

    def keys(result: Result) -> Iterator[tuple[int, str, str, str]]:
        if (old := result.before) and old.change:
            word = "CHANGED" if old.change == "other" else old.change.upper()
            text = f"{formerly(old)}, now {state(result.verdict, result.cause_ids)}"
            if old.growth:
                same = old.causes == result.cause_ids
                text = f"still {formerly(old)}, but larger" if same else f"{text}, and larger"
            yield ["worse", "other", "better", "added"].index(old.change), word, result.engine, text
        if result.expected and not result.expected.met:
            yield 2, "NOW PASSES", result.engine, f"update {result.expected.place}"

    blocks = []
    for (rank, word, engine, text), group in sorted(
        _grouped(report.results, keys), key=lambda group: group[0][0]
    ):
        style = ("bold red", "bold yellow", "bold green", "bold")[rank]
        title = Line(f"{word} {engine}, {plural(len(group), 'method')}: {text}", style)
        lines = _methods([result.key for result in group], everything)
        lines += [
            f"In {result.method}, {result.before.growth}."
            for result in (group if everything else group[:1])
            if result.before and result.before.growth
        ]
        blocks.append(Block(title, [Line(INDENT + line) for line in lines], word.lower()))
    for engine in dict.fromkeys(key[0] for key in report.gone):
        gone = [key for key in report.gone if key[0] == engine]
        title = Line(f"GONE {engine}, {plural(len(gone), 'method')}: only in the baseline", "bold")
        lines = _methods(gone, everything)
        blocks.append(Block(title, [Line(INDENT + line) for line in lines], "gone"))
    return blocks


def further_lines(lines: Sequence[str], everything: bool) -> list[str]:
    """Those of a message after its first, indented: all of them, or the last few."""
    return [INDENT + line for line in (lines if everything else lines[-_MESSAGE_LINES:])]


def _finding(topic: Topic, results: Sequence[Result], everything: bool) -> Block:
    # One with more to say, such as a further fault; and then the likeliest to fail when run alone.
    example = max(results, key=lambda r: (bool(r.outgrown), bool(r.details), r.outside))
    title = f"{example.engine}, {plural(len(results), 'method')}: {topic.title}"
    reruns = (results if everything and not topic.cause else [example]) if example.rerun else []
    body = [Line(INDENT + text) for text in _body(topic, results, example, everything)]
    body += [Line(f"{INDENT}Rerun: {result.rerun}", "cyan") for result in reruns]
    if not example.known:
        head = Line(f"{topic.verdict.upper()} {title}", _STYLES.get(topic.verdict, "bold yellow"))
        return Block(head, body, topic.cause or topic.title[:30])
    said = [Line(INDENT + reason(example))] if reason(example) else []
    head = Line(f"KNOWN {topic.verdict} {title}", "bold")
    return Block(head, said + body if everything else said, topic.cause or topic.title[:30])


def _body(
    topic: Topic, results: Sequence[Result], example: Result, everything: bool
) -> Iterator[str]:
    if topic.cause:
        found = (finding for result in results for finding in result.causes)
        texts = Counter(f.text for f in found if (f.id, f.node) == (topic.cause, topic.node))
        shown = texts.most_common(None if everything else 1)
        hidden = len(texts) - len(shown)
        more = f" ({plural(hidden, 'other form')} elsewhere)" if hidden else ""
        yield from (f"It {text}{more}." for text, _ in shown)
        if advice := fix(topic.cause):
            yield f"Fix: {advice}"
    yield from _methods([result.key for result in results], everything)
    # The example comes last, as the accuracy below is its own. Like errors are said only once.
    others = [result for result in results if result is not example] if everything else []
    several = everything and len({result.package for result in results}) > 1
    for lines in dict.fromkeys(
        tuple(
            _particulars(topic, r, f"{r.package} {r.method}" if several else r.method, everything)
        )
        for r in (*others, example)
    ):
        yield from lines
    if (own := example.accuracy) and (topic.verdict == "differs" or not topic.cause):
        measured = [result.accuracy for result in results if result.accuracy]
        broken = sum(not accuracy.ratio_rule_holds for accuracy in measured)
        rule = f"fails on {broken} of {len(measured)}" if broken else "still holds"
        yield (
            f"RMS error against precise: {own.engine:.2g}, where golden has {own.golden:.2g}. "
            f"The ratio rule {rule}."
        )


def _particulars(topic: Topic, result: Result, name: str, everything: bool) -> Iterator[str]:
    """What went wrong in one method, on which inputs, and where."""
    first, *rest = result.message.split("\n")
    if first and first != topic.title:
        yield f"In {name}, {first}{'' if rest or first.endswith('.') else '.'}"
    yield from further_lines(rest, everything)
    if result.outgrown:
        yield f"It is larger than expected: {result.outgrown}."
    if inputs := inputs_and_sizes(result):
        yield f"Inputs of {name}: {inputs}."
    if result.worst:
        yield worst_element(result.worst)
    if result.details:
        yield " ".join(result.details)
    yield from (f"It {allowance(finding)}." for finding in result.allowed)
    if result.verdict == "inconclusive" and result.resolution is not None:
        yield resolution_of(result.resolution)
    if result.note:
        yield f"Note: {result.note}"


def _methods(keys: Sequence[tuple[str, str, str]], everything: bool) -> list[str]:
    by_package: dict[str, list[str]] = {}
    for _, package, method in keys:
        by_package.setdefault(package, []).append(method)
    if everything:
        return [f"{package}: {', '.join(names)}" for package, names in by_package.items()]
    (package, names), *others = by_package.items()
    text = f"{package}: {some_of(names)}"
    if others:
        where = others[0][0] if len(others) == 1 else f"{len(others)} other packages"
        text += f"; {len(keys) - len(names)} in {where}"
    return [text]
