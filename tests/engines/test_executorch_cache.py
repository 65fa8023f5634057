from dataclasses import replace

import numpy as np
import pytest

from opgauge.engines.executorch import cache as executorch_cache
from opgauge.engines.executorch.cache import Lowered, ProgramCache, fetch, store
from opgauge.package import Package
from tests.support.helpers import linear_package

X, WEIGHT = np.ones((2, 4), np.float32), np.ones((3, 4), np.float32)


@pytest.fixture
def method(tmp_path, monkeypatch):
    monkeypatch.setenv("OPGAUGE_CACHE", str(tmp_path / "cache"))
    return Package(linear_package(tmp_path / "a.ptn", X, WEIGHT)).method("forward")


def test_an_entry_follows_content_recipe_and_version_but_not_the_name(
    method, tmp_path, monkeypatch
):
    cache = ProgramCache({"xnnpack": True})
    assert cache.entry(replace(method, name="other")) == cache.entry(method)
    entries = {
        cache.entry(method),
        cache.entry(replace(method, data={"w": -WEIGHT})),
        cache.entry(Package(linear_package(tmp_path / "b.ptn", X[:1], WEIGHT)).method("forward")),
        ProgramCache({"xnnpack": False}).entry(method),
    }
    monkeypatch.setattr(executorch_cache, "versions", lambda: {"executorch": "9"})
    assert len({*entries, ProgramCache({"xnnpack": True}).entry(method)}) == 5


def test_a_damaged_entry_counts_as_absent(method):
    entry, lowered = ProgramCache({}).entry(method), Lowered(b"a\nb", ("aten::mm.out",), "note")
    assert fetch(entry) is None
    store(entry, lowered)
    assert fetch(entry) == lowered
    entry.write_bytes(entry.read_bytes()[:-1] + b"c")
    assert fetch(entry) is None


def test_a_cache_folder_that_cannot_be_made_is_done_without(method, tmp_path):
    (tmp_path / "cache").write_text("a file")
    cache = ProgramCache({})
    store(cache.entry(method), Lowered(declined="no"))
    assert fetch(cache.entry(method)).declined == "no"
