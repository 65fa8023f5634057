"""The weight formats as the tables of `include/opgauge_weights.h`, which `make docs` writes."""

import math
import re
import textwrap
from collections.abc import Iterable

import numpy as np

from opgauge.package.codecs import formats
from opgauge.package.dtypes import short_name
from opgauge.package.encoding.layout import Field
from opgauge.package.encoding.numbers import Float, Integer
from opgauge.package.encoding.weight import WeightFormat

_GENERATED = re.compile(r"(/\* Generated from [^\n]*\n).*?(/\* End of what)", re.DOTALL)


def with_tables(header: str) -> str:
    return _GENERATED.sub(lambda found: found[1] + _Tables().text() + found[2], header)


def _float(value: float) -> str:
    if math.isfinite(value):
        return f"{np.float32(value)!s}f"
    return "NAN" if math.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"


class _Tables:
    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}  # of arrays, by their type and content

    def text(self) -> str:
        rows = "".join(f"  {self._format(form)},\n" for form in formats().values())
        arrays = (
            f"static const {kind} {name}[] = {{{items}}};"
            for (kind, items), name in self._names.items()
        )
        lines = (textwrap.fill(array, 100, subsequent_indent="  ") for array in arrays)
        return "\n".join(lines) + f"\nstatic const og_format og__formats[] = {{\n{rows}}};\n"

    def _array(self, kind: str, items: Iterable[str]) -> str:
        """Formats share most of their arrays."""
        return self._names.setdefault((kind, ", ".join(items)), f"og__table{len(self._names)}")

    def _format(self, form: WeightFormat) -> str:
        planes = self._array(
            "og__plane", [f"{{{p.weights}, {p.size}, {p.rows}}}" for p in form.planes]
        )
        fields = self._array("og__field", [self._field(form, field) for field in form.fields])
        subtracts = int(form.subtracts_minimum)
        return f'{{"{form.codec}", {planes}, {len(form.fields)}, {fields}, {subtracts}}}'

    def _field(self, form: WeightFormat, field: Field) -> str:
        number, bias, table = field.number, 0, "NULL"
        if isinstance(number, Integer):
            kind, bias = "SIGNED" if number.signed else "UNSIGNED", number.bias
        elif isinstance(number, Float) and field.bits > 8:
            kind = short_name(number.dtype).upper()
        else:
            values = number.read(np.arange(2**field.bits), field.bits).tolist()
            kind, table = "TABLE", self._array("float", map(_float, values))
        pieces = [
            f"{{{piece.width}, {self._array('uint16_t', map(str, piece.starts.tolist()))}}}"
            for piece in field.pieces
        ]
        place = f"OG_{field.role.name}, {form.planes.index(field.plane)}, {field.count}"
        return f"{{{place}, OG__{kind}, {bias}, {table}, {{{', '.join(pieces)}}}}}"
