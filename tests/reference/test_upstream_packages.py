"""Packages of ExecuTorch's own generator, which are not ours to keep in the repository."""

from pathlib import Path

import pytest

from tests.support.helpers import edited, judge, verdicts

FOLDER = Path(__file__).parents[3] / "shared/data/upstream"


@pytest.mark.skipif(not FOLDER.is_dir(), reason="ExecuTorch's sample packages are not here")
@pytest.mark.parametrize("pattern", ["*_float.ptn", "*_int4wo_*.ptn", "*_gguf_*.ptn"])
def test_every_method_has_the_bound_rule(pattern):
    paths = sorted(FOLDER.glob(pattern))
    assert paths
    for path in paths:
        results = judge(path, edited(lambda y: y)).values()
        assert {(r.verdict, r.rule) for r in results} == {("pass", "bound")}, path.name
        assert verdicts(judge(path, edited(lambda y: y * 1.1))) == {"fail"}, path.name
