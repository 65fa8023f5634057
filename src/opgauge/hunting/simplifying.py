"""The last step of shrinking: numbers that a person can follow by hand."""

from collections.abc import Callable, Iterator

import numpy as np

from opgauge.hunting.inquiry import Inquiry
from opgauge.hunting.space import Case
from opgauge.hunting.trying import Severity, Tried
from opgauge.package.dtypes import Array

_STEPS, _BLOCKS = 16, 8  # for each tensor, at most so many changes, each to one of so many parts


def simpler_values(
    inquiry: Inquiry, failure: Tried, fits: Callable[[Case], bool]
) -> Iterator[Tried]:
    """Ever simpler failures, each no milder than the first. Only cases that `fits` are tried."""

    def as_bad(tried: Tried) -> bool:
        return bool(inquiry.fails(tried)) and _severity(tried) >= _severity(failure)

    case = failure.case
    tensors = case.build("case")[1]
    steps = max(round(_STEPS * inquiry.effort(case)), 1)
    for name in list(tensors):
        for _ in range(steps):
            options = ({**tensors, name: x} for x in _simpler(tensors[name]))
            cases = (Case(case.domain, case.settings, case.seed, given) for given in options)
            if (found := inquiry.first(filter(fits, cases), as_bad)) is None:
                break
            tensors = dict(found.case.given)
            yield found


def _severity(tried: Tried) -> Severity:
    assert tried.symptom is not None
    return tried.symptom.severity


def _simpler(tensor: Array) -> Iterator[Array]:
    """All ones, then fewer digits, then ones in one part after another."""
    x = tensor.astype(np.float64)
    with np.errstate(all="ignore"):
        unit = 10.0 ** np.floor(np.log10(np.abs(x)))
        digits = [np.where(np.isfinite(x / unit), np.round(x / unit, n) * unit, x) for n in (0, 1)]
        options = [np.ones_like(x), *digits]
        others = np.flatnonzero(x != 1)
        for count in (2, _BLOCKS) if len(others) > 1 else ():
            for part in np.array_split(others, min(count, len(others))):
                options.append(x.copy())
                options[-1].flat[part] = 1
        rounded = [option.astype(tensor.dtype) for option in options]
    yield from (option for option in rounded if option.tobytes() != tensor.tobytes())
