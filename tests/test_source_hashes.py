"""Two caches are keyed by a hash of source files. A file that they miss leaves stale entries."""

from pathlib import Path

import grimp
import pytest

import opgauge
from opgauge.engines.executorch import cache
from opgauge.record import provenance

ROOT = Path(opgauge.__file__).parent
# These move work and bytes about, or hold only types, and decide nothing that is cached.
PLUMBING = {"discovery", "engines.protocol", "errors", "files", "last_words", "pool", "processes"}
PLUMBING |= {"resources", "scratch"}


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("opgauge", cache_dir=None, exclude_type_checking_imports=True)


def hashed_modules(globs):
    files = (file.relative_to(ROOT) for glob in globs for file in ROOT.glob(glob))
    return {".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files}


@pytest.mark.parametrize("glob", [*provenance.SOURCES, *cache.SOURCES])
def test_each_glob_matches_a_file(glob):
    assert list(ROOT.glob(glob))


@pytest.mark.parametrize(
    ("globs", "producers"),
    [(provenance.SOURCES, ["catalog", "record"]), (cache.SOURCES, ["engines.executorch.lowering"])],
    ids=["recorded packages", "lowered programs"],
)
def test_all_that_produces_an_entry_is_hashed(imports, globs, producers):
    used = set(producers)
    for name in (f"opgauge.{producer}" for producer in producers):
        modules = imports.find_descendants(name) | imports.find_upstream_modules(name, True)
        used |= {module.removeprefix("opgauge.") for module in modules}
    assert used - hashed_modules(globs) - PLUMBING - {"opgauge"} == set()
