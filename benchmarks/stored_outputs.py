"""An engine's outputs over the catalog, kept in a folder so that they can be judged again."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from opgauge.engines.running.isolated import IsolatedEngine
from opgauge.files import atomic_write
from opgauge.judge.observation import Outcome
from opgauge.package import Package

_TIMEOUT = 600  # ExecuTorch takes minutes to lower a long GRU


def outputs_of(
    engine: str, paths: Sequence[Path], folder: Path
) -> Iterator[tuple[Package, dict[str, Outcome]]]:
    """The engine runs only on the packages for which `folder` has nothing yet."""
    (folder / engine).mkdir(parents=True, exist_ok=True)
    worker = IsolatedEngine(engine, {}, _TIMEOUT, verbose=False)
    with closing(worker), tempfile.TemporaryDirectory() as scratch:
        for package in map(Package, paths):
            file = folder / engine / f"{package.name}.pickle"
            if not file.exists():
                spool = Path(scratch, package.name)
                outcomes = worker.outcomes(package, list(package.methods), spool, lambda: None)
                with atomic_write(file) as stream:
                    pickle.dump(dict(outcomes), stream)
            yield package, pickle.loads(file.read_bytes())
