import json
import re
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgauge import PackageError
from opgauge.package import (
    Call,
    Dim,
    Graph,
    Method,
    Package,
    SampleSet,
    TensorSpec,
    documents,
    limits,
    write_package,
)
from opgauge.resources import memory_cap
from tests.support.fuzzing.excess import EXCESSES, read_all
from tests.support.manual import text_of


@pytest.mark.parametrize("complaint", EXCESSES)
def test_a_package_past_a_limit_is_refused_before_it_takes_memory(tmp_path, complaint):
    path = tmp_path / "a.ptn"
    EXCESSES[complaint](path)
    try:
        with memory_cap(256 << 20), pytest.raises(PackageError, match=re.escape(complaint)):
            read_all(path)
    finally:
        path.unlink()


def test_the_manual_states_every_limit():
    page = text_of("format.md")
    table = page[page.index("## Limits") :].split("\n## ")[0]
    for name, limit in vars(limits).items():
        if name.isupper():
            spelled = (
                limits.spell(limit).removesuffix(" bytes") if "BYTES" in name else f"{limit:,}"
            )
            assert re.search(rf"(?<![\d,]){spelled}(?!,?\d)", table), name


def test_what_lies_at_the_limits_is_read(tmp_path):
    f32, deep = np.dtype("float32"), np.ones((1,) * 64, "float32")
    specs = {
        "x": TensorSpec(f32, deep.shape),
        "cache": TensorSpec(f32, (8, 2**18, 128)),
        "dynamic": TensorSpec(f32, (Dim(1, 2**63 - 1), Dim(0, None), 4096)),
    }
    method = Method("m" * 1024, Graph((), ("x",), ("x",), specs))
    sets = {"golden": SampleSet([[Call(method.name, [deep], [deep])]])}
    write_package(tmp_path / "a.ptn", [method], sets)
    package = Package(tmp_path / "a.ptn")
    package.validate(method.name)
    assert package.method(method.name) == method


def test_a_larger_package_may_declare_larger_tensors(tmp_path):
    specs = {"decoded": TensorSpec(np.dtype("float32"), (2**28 + 1,))}
    write_package(tmp_path / "a.ptn", [Method("m", Graph((), (), (), specs))], {})
    with pytest.raises(PackageError, match="over the limit"):
        Package(tmp_path / "a.ptn").method("m")
    with zipfile.ZipFile(tmp_path / "a.ptn", "a") as archive:
        archive.writestr("weights", bytes(2**24))
    assert Package(tmp_path / "a.ptn").method("m").graph.specs == specs


TEXT = st.text('"\\[]{},:aé\n', max_size=6)
JSON = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(TEXT, inner, min_size=1),
    max_leaves=12,
)


def values_and_levels(value):
    """Of what lies inside `value`."""
    if not isinstance(value, list | dict):
        return 0, 0
    inner = [values_and_levels(v) for v in (value.values() if isinstance(value, dict) else value)]
    return sum(1 + count for count, _ in inner), 1 + max(levels for _, levels in inner)


@given(JSON, st.integers(2, 9))
def test_json_values_and_levels_are_counted_exactly_whatever_its_strings_hold(value, chunk):
    root = {"": value}
    raw = memoryview(json.dumps(root, ensure_ascii=False).encode())
    exact = dict(zip(("JSON_VALUES", "JSON_NESTING"), values_and_levels(root), strict=True))
    for lowered in (None, *exact):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(documents, "_CHUNK", chunk)
            for name, count in exact.items():
                patch.setattr(limits, name, count - (name == lowered))
            if lowered is None:
                assert documents.Documents().load(raw, "it") == root
            else:
                with pytest.raises(PackageError, match="over the limit"):
                    documents.Documents().load(raw, "it")
