"""Edits of an elementwise op whose two operands are codes."""

from collections.abc import Callable

from opgauge.numerics.value import Grid, Value
from opgauge.reference.sites import Edit, Site


def misread(text: str, grids: Callable[[Grid, Grid], tuple[Grid, Grid]]) -> Edit:
    """`grids` takes the operands' parameters, and gives those that the engine decodes them by."""

    def decoded(x: Value, grid: Grid) -> Value:
        assert x.grid is not None
        center, slack = grid.values(x.grid.codes(x.center)), x.slack * grid.scale / x.grid.scale
        return Value(center, x.dtype, slack, grid=grid, rough=x.rough)

    def change(operands: list[Value], site: Site) -> list[Value]:
        a, b = operands
        assert a.grid is not None and b.grid is not None  # noqa: PT018
        return list(map(decoded, operands, grids(a.grid, b.grid)))

    return Edit(text, "operands", change, lambda s: [x.is_codes for x in s.value] == [True, True])
