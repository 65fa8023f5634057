"""The markers. `opgauge` makes a test for each method, and `opgauge_hunt` one for each op.

`opgauge(*paths, ...)` takes packages or folders of them, or else what to record: `ops`, `schemes`,
`dtypes`, `cases`, `suite` and `sources`. With neither, it records the whole catalog. Recording
happens while pytest collects, into the cache of `opgauge run`, and only the first time.

- `engine` is one name as for `--engine`, or a class or a factory at the top level of a module. It
  runs in a process of its own, which imports it again. For a second engine, write a second test.
- `command` is a string or a list of words. Its program is found from the test's folder, but it runs
  in pytest's working folder.
- `strict=True` fails what would be xfailed or skipped, unless `expect` knows it.
- A package with no selected test is not run. Under xdist, one worker judges each package and the
  others share its results; with `--dist loadgroup`, none waits for another.

`opgauge_hunt(...)` saves its findings in pytest's temporary folder, unless it is given `out`.

pytest loads this in every project of the environment, so the work is imported only on use.
"""

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from opgauge.results import Report, Result

_FIXTURES = {"opgauge": "opgauge_result", "opgauge_hunt": "opgauge_report"}  # by marker


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "opgauge(*paths, engine=, ...): check an engine on each method of opgauge's packages",
    )
    config.addinivalue_line(
        "markers", "opgauge_hunt(engine=, ops=, ...): hunt for inputs that break an engine"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for name, fixture in _FIXTURES.items():
        if marker := metafunc.definition.get_closest_marker(name):
            from opgauge.pytest_plugin import hunted, marked

            parameters = (marked if name == "opgauge" else hunted).parameters
            if fixture not in metafunc.fixturenames:
                metafunc.fixturenames.append(fixture)
            metafunc.parametrize(fixture, parameters(marker, metafunc), indirect=True)


@pytest.fixture
def opgauge_result(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Result":
    """In a test marked `opgauge`, the `Result` for its method."""
    result: Result = _marked(request, "opgauge").judge(request.config, tmp_path_factory)
    return result


@pytest.fixture
def opgauge_report(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Report":
    """In a test marked `opgauge_hunt`, the `Report` of the hunt in its op."""
    report: Report = _marked(request, "opgauge_hunt").hunt(tmp_path_factory.mktemp("found"))
    return report


def _marked(request: pytest.FixtureRequest, name: str) -> Any:
    if not hasattr(request, "param"):
        pytest.fail(f"{_FIXTURES[name]} needs a test with @pytest.mark.{name}(...)", pytrace=False)
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    for name, fixture in _FIXTURES.items():
        if item.get_closest_marker(name):
            if not isinstance(item, pytest.Function) or _parameter(item, fixture) is None:
                pytest.fail(f"the marker {name} needs a plain test function", pytrace=False)
            if fixture not in item.fixturenames:  # pytest has dropped it, as not asked for
                item.fixturenames.append(fixture)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """The verdict comes before the test's body, so that an empty body can't pass a bad engine."""
    for fixture in _FIXTURES.values():
        if isinstance(item, pytest.Function) and (test := _parameter(item, fixture)):
            test.conclude(item.funcargs[fixture])


def _parameter(item: pytest.Function, fixture: str) -> Any:
    return item.callspec.params.get(fixture) if hasattr(item, "callspec") else None
