"""What users have stored, and programs they have written, keep working."""

import importlib
import json
from pathlib import Path

import opgauge

STORED = Path(__file__).parent / "data/format1_8da4w.ptn"


def test_a_package_of_format_1_opens_whole_and_is_judged():
    info = opgauge.inspect(STORED)
    assert (info.sets, info.provenance["version"]) == ({"golden": 16, "precise": 16}, 1)
    for rule in ("bound", "ratio"):
        assert opgauge.check(STORED, engine="reference", rule=rule).passed(strict=True)


def test_a_report_of_version_1_keeps_its_fields_and_is_strict_json(tmp_path):
    options = {"name": "all-nan"}
    report = opgauge.check(
        STORED, engine="tests.support.kernels.linear_tables:engine", engine_options=options
    )
    opgauge.write_json(report, tmp_path / "r.json")
    stored = json.loads((tmp_path / "r.json").read_text(), parse_constant=lambda name: 1 / 0)
    [result] = stored["results"]
    fields = "engine package method verdict rule causes allowed candidates message details fallback"
    assert {*fields.split(), "worst", "accuracy", "rerun"} <= set(result)
    assert (stored["version"], result["worst"]["engine"]) == (1, "nan")
    assert "cpu_features" in stored["engines"]["tests.support.kernels.linear_tables:engine"]


def test_every_public_name_resolves():
    for suffix in ("", ".package", ".catalog", ".engines", ".lowering", ".record", ".vulkan"):
        module = importlib.import_module(f"opgauge{suffix}")
        assert all(getattr(module, name) for name in module.__all__)


def test_results_and_expectations_of_version_1_are_read_whole(tmp_path):
    stored, expect = STORED.with_name("results1.json"), STORED.with_name("expect1.toml")
    report = opgauge.merge(stored, expect=expect)
    [result] = report.results
    assert (result.cause_ids, result.known, report.passed()) == (("nibble-order",), True, True)
    opgauge.write_json(opgauge.read_json(stored), tmp_path / "again.json")
    assert holds(*(json.loads(path.read_text()) for path in (tmp_path / "again.json", stored)))


def test_results_with_only_the_first_fields_of_version_1_are_read(tmp_path):
    cause = {"id": "from-a-later-release", "kind": "fault", "text": "errs"}
    result = {"engine": "e", "package": "p", "method": "m", "verdict": "fail", "rule": "bound"}
    content = {"version": 1, "results": [result | {"causes": [cause], "later": 1}], "later": 1}
    (tmp_path / "r.json").write_text(json.dumps(content))
    report = opgauge.merge(tmp_path / "r.json")
    opgauge.write_html(report, tmp_path / "r.html")
    opgauge.write_junit(report, tmp_path / "r.xml")
    assert all(cause["id"] in (tmp_path / name).read_text() for name in ("r.html", "r.xml"))


def holds(new, old):
    """Whether `new` has all that `old` has, for it may have more fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return all(holds(*pair) for pair in zip(new, old, strict=True))
    return new == old
