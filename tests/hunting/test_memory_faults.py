"""A hunt in a C program finds its memory faults, with no flag and no sanitizer."""

import re
from pathlib import Path

import pytest

import opgauge
from tests.support.devices import compile_c

SOURCE = Path(__file__).with_name("faulty_linear.c")
SMALL = {"M": (1, 3), "N": (1, 9), "K": (1, 12)}


def hunt(tmp_path, fault, **options):
    command = [compile_c(tmp_path / "linear", SOURCE, f"-DFAULT={fault}"), "{inputs}", "{outputs}"]
    where = {"ops": "linear", "schemes": "float", "dtypes": "f32", "shape": SMALL}
    return command, opgauge.hunt(command=command, trials=24, seed=0, **where, **options)


@pytest.mark.parametrize(
    ("fault", "said", "k"),
    [
        ("ACCUMULATES", "the kernel read the output .* before writing it", 1),
        ("WRITES_PAST", "the kernel wrote past the end of the output", 1),
        ("READS_PAST", "the kernel read past the end of the input", 1),
        ("ALIGNED_LOAD", "the program was killed .* with the input .* misaligned", 4),
    ],
)
def test_a_memory_fault_is_found_shrunk_and_kept(tmp_path, fault, said, k):
    command, report = hunt(tmp_path, fault, stop_after=1, out=tmp_path / "found")
    (finding,) = report.results
    assert re.match(said, finding.message)
    assert finding.sizes == {"M": 1, "N": 1, "K": k}
    again = opgauge.check(finding.saved, command=command, methods=finding.method, hostile=True)
    assert re.match(said, again.results[0].message)


@pytest.mark.parametrize(("fault", "hostile"), [("NONE", True), ("ACCUMULATES", False)])
def test_nothing_is_found_in_an_honest_program_or_without_the_harness(tmp_path, fault, hostile):
    _, report = hunt(tmp_path, fault, hostile=hostile)
    assert (report.results, report.trials, report.passed()) == ((), 24, True)
