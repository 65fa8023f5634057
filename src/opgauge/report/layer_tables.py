"""A captured model, a layer a line: what each scheme costs it, and which engine gets it wrong."""

from collections.abc import Iterator, Mapping, Sequence

from opgauge.judge.layer_costs import MOST_DB
from opgauge.package.dtypes import METHOD_DTYPES
from opgauge.report.text import Line, plural, table
from opgauge.results import WORST_FIRST, LayerCost, Result

_TITLE = "golden against precise / against the unquantized layer, in dB (more is closer)"
_SHOWN = ("fail", "error", "differs", "inconclusive")


def layer_tables(
    costs: Sequence[LayerCost], results: Sequence[Result] = (), every_dtype: bool = False
) -> Iterator[Line | str]:
    """A table for each model, in its widest dtype or in each. Verdicts are of all dtypes."""
    by_method: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        by_method.setdefault((result.package, result.method), []).append(result)
    for model in dict.fromkeys(cost.model for cost in costs):
        own = [cost for cost in costs if cost.model == model]
        verdicts: dict[str, list[Result]] = {}
        for cost in own:
            verdicts.setdefault(cost.layer, []).extend(
                by_method.get((cost.package, cost.method), ())
            )
        dtypes = [dtype for dtype in METHOD_DTYPES if any(cost.dtype == dtype for cost in own)]
        for dtype in dtypes if every_dtype else dtypes[:1]:
            yield Line(f"{model} in {dtype}: {_TITLE}", "bold")
            yield from _table([cost for cost in own if cost.dtype == dtype], verdicts)
            yield ""
        yield from dict.fromkeys(f"{model}: {cost.coverage}" for cost in own if cost.coverage)
        yield from _tally(model, verdicts)


def _table(costs: Sequence[LayerCost], verdicts: Mapping[str, list[Result]]) -> Iterator[Line]:
    cells: dict[str, dict[str, LayerCost]] = {}
    for cost in costs:
        cells.setdefault(cost.scheme, {})[cost.layer] = cost
    # The scheme that fits the most layers has them in the order in which the model calls them.
    schemes = sorted(cells, key=lambda scheme: (-len(cells[scheme]), scheme))
    kinds = {layer: cost.kind for scheme in schemes for layer, cost in cells[scheme].items()}
    rows = [
        [layer, kind, *(_decibels(cells[scheme].get(layer)) for scheme in schemes)]
        for layer, kind in kinds.items()
    ]
    header, *lines = table([["layer", "class", *schemes], *rows], left=2)
    yield Line(header, "bold")
    for layer, line in zip(kinds, lines, strict=True):
        style = "red" if any(map(_is_wrong, verdicts[layer])) else ""
        yield Line(f"{line}  {_remarks(verdicts[layer])}".rstrip(), style)


def _decibels(cost: LayerCost | None) -> str:
    if cost is None:
        return "-"
    figures = (db for db in (cost.snr_db, cost.unquantized_snr_db) if db is not None)
    return "/".join("exact" if db >= MOST_DB else f"{db:.1f}" for db in figures)


def _is_wrong(result: Result) -> bool:
    return result.verdict in ("fail", "error")


def _remarks(results: Sequence[Result]) -> str:
    """For each engine, its worst verdict on a layer."""
    worst: dict[str, Result] = {}
    for result in sorted(results, key=lambda result: WORST_FIRST.index(result.verdict)):
        if result.verdict in _SHOWN:
            worst.setdefault(result.engine, result)
    return "; ".join(
        f"{engine}: {result.verdict}" + "".join(f" {cause.id}" for cause in result.causes)
        for engine, result in worst.items()
    )


def _tally(model: str, verdicts: Mapping[str, list[Result]]) -> Iterator[Line | str]:
    ran: dict[str, dict[str, bool]] = {}  # by engine and layer, whether it went wrong
    decided: set[tuple[str, str]] = set()  # engines and layers
    for layer, results in verdicts.items():
        for result in (result for result in results if result.verdict != "unsupported"):
            layers = ran.setdefault(result.engine, {})
            layers[layer] = layers.get(layer, False) or _is_wrong(result)
            if result.verdict != "inconclusive":
                decided.add((result.engine, layer))
    for engine, layers in ran.items():
        text = f"{engine} ran {len(layers)} of the {plural(len(verdicts), 'layer')} of {model}"
        if undecided := sum((engine, layer) not in decided for layer in layers):
            text += f" ({undecided} inconclusive)"
        if wrong := [layer for layer in layers if layers[layer]]:
            yield Line(f"{text}, and gets {len(wrong)} wrong; the first is {wrong[0]}", "bold red")
        else:
            yield f"{text}, and gets none wrong"
    if ran:
        yield ""
