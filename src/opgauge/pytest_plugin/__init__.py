"""The markers. `opgauge` makes a test for each method, and `opgauge_hunt` one for each op.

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
