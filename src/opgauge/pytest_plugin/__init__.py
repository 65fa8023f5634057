"""The marker `opgauge`, which turns a test into one for each package and method.

pytest loads this in every project of the environment, so the work is imported only on use.
"""

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from opgauge.results import Result

_FIXTURE = "opgauge_result"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "opgauge(*paths, engine=, ...): check an engine on each method of opgauge's packages",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("opgauge"):
        from opgauge.pytest_plugin.marked import parameters

        if _FIXTURE not in metafunc.fixturenames:
            metafunc.fixturenames.append(_FIXTURE)
        metafunc.parametrize(_FIXTURE, parameters(marker, metafunc), indirect=True)


@pytest.fixture
def opgauge_result(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> "Result":
    """In a test marked `opgauge`, the `Result` for its method."""
    if not hasattr(request, "param"):
        pytest.fail(f"{_FIXTURE} needs a test with @pytest.mark.opgauge(...)", pytrace=False)
    result: Result = request.param.judge(request.config, tmp_path_factory)
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("opgauge"):
        if not isinstance(item, pytest.Function) or _parameter(item) is None:
            pytest.fail("the marker opgauge needs a plain test function", pytrace=False)
        if _FIXTURE not in item.fixturenames:  # pytest has dropped it, as not asked for
            item.fixturenames.append(_FIXTURE)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """The verdict comes before the test's body, so that an empty body can't pass a bad engine."""
    if isinstance(item, pytest.Function) and (test := _parameter(item)):
        test.conclude(item.funcargs[_FIXTURE])


def _parameter(item: pytest.Function) -> Any:
    return item.callspec.params.get(_FIXTURE) if hasattr(item, "callspec") else None
