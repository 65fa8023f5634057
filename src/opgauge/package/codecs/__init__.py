"""One file for each weight format, with its `FORMATS`: the layout that decodes it, and an encoder.

A file here is all that a new format needs. It becomes a scheme of the catalog and of the hunt.

A file is named for its format, and gives its codec's name. Where a format keeps its scales in the
method's dtype, that name ends in `_f32`, `_f16` or `_bf16`. `gguf_q4_0.py` is the one to read
first, and `encoding/layout.py` defines its terms.
"""

from functools import cache

from opgauge.discovery import declared
from opgauge.package.encoding.weight import WeightFormat


@cache
def formats() -> dict[str, WeightFormat]:
    """By codec."""
    return {form.codec: form for form in declared(__name__, "FORMATS")}


@cache
def formats_by_scheme() -> dict[str, dict[str, WeightFormat]]:
    """And then by the method's dtype, since some formats keep their scales in that."""
    schemes: dict[str, dict[str, WeightFormat]] = {}
    for form in formats().values():
        schemes.setdefault(form.scheme, {}).update(dict.fromkeys(form.dtypes, form))
    return schemes
