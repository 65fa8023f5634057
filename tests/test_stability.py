"""What users have stored, and programs they have written, keep working."""

import json
import shutil
from pathlib import Path

import pytest

import opgauge
import opgauge.package
from opgauge.cli import arguments
from opgauge.engines import registry
from opgauge.engines.reference import ReferenceEngine
from opgauge.package import Package
from tests.support import interface
from tests.support.devices import manifest_of
from tests.support.helpers import edited, judge, through
from tests.support.killing import contents
from tests.support.release_samples import EXPORTED

STORED = Path(__file__).parent / "data/format1_8da4w.ptn"
RELEASES = sorted(STORED.parent.glob("release-*"))
SAMPLES = [
    release / f"linear_{fact.removeprefix('scheme ')}.ptn"
    for release in RELEASES
    for fact in (release / "interface.txt").read_text().splitlines()
    if fact.startswith("scheme ")
]


def broken_promises(release):
    """What a release offered and is now gone, and what its callers would now have to add."""
    then, now = set((release / "interface.txt").read_text().splitlines()), set(interface.facts())
    gone = {fact for fact in then - now if interface.REQUIRES not in fact}
    demanded = {fact for fact in now - then if interface.REQUIRES in fact}
    return sorted(gone | {fact for fact in demanded if fact.split(interface.REQUIRES)[0] in then})


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_all_that_a_release_offered_is_still_there(release):
    assert broken_promises(release) == []


def test_a_name_or_an_engine_that_goes_and_a_new_required_parameter_are_noticed(monkeypatch):
    names = [name for name in opgauge.package.__all__ if name != "Ref"]
    monkeypatch.setattr(opgauge.package, "__all__", names)
    monkeypatch.delitem(registry._BUILT_IN, "int8")
    monkeypatch.setattr(arguments, "LISTABLE", [w for w in arguments.LISTABLE if w != "ops"])
    monkeypatch.setattr(opgauge.catalog, "capture", lambda more: None)
    assert set(broken_promises(RELEASES[0])) >= {
        "opgauge.package.Ref",
        "engine int8",
        "$ opgauge list ops",
        "opgauge.catalog.capture takes model by name",
        "opgauge.catalog.capture requires more",
    }


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_package_of_each_scheme_opens_whole_and_is_judged(path):
    package = Package(path)
    package.verify()
    [name] = package.methods
    package.validate(name)
    assert package.sets == ("golden", "precise")
    assert path.stem == f"linear_{package.provenance['scheme']}"
    results = [
        judge(path, outputs_of)[name]
        for outputs_of in (through(ReferenceEngine()), edited(lambda y: y), edited(lambda y: -y))
    ]
    assert [(r.verdict, r.rule) for r in results] == [("pass", "bound")] * 2 + [("fail", "bound")]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_outputs_from_a_released_export_are_judged(release, tmp_path):
    shutil.unpack_archive(release / "export.zip", tmp_path)
    path, outputs = release / f"{EXPORTED}.ptn", tmp_path / "outputs"
    assert [r.verdict for r in opgauge.check(path, outputs=outputs).results] == ["pass"]
    spoiled = min(outputs.iterdir())
    spoiled.write_bytes(bytes(spoiled.stat().st_size))
    assert [r.verdict for r in opgauge.check(path, outputs=outputs).results] == ["fail"]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_an_export_has_all_that_a_released_one_had(release, tmp_path):
    shutil.unpack_archive(release / "export.zip", tmp_path)
    old = tmp_path / "inputs" / EXPORTED
    [new] = opgauge.export(release / f"{EXPORTED}.ptn", tmp_path / "new", format="raw")
    assert holds(manifest_of(new), manifest_of(old))
    assert contents(new / "tensors") == contents(old / "tensors") != {}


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
