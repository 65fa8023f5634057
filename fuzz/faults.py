"""Kill `record`, its server or a worker at random moments, and check what is left each time."""

import argparse
import contextlib
import itertools
import random
import signal
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from tests.support.killing import contents, generations, start, survivors

SELECTION = ["--ops", "linear", "quantize_per_token", "relu", "tanh", "--schemes", "float"]
# Whom to send which signal, by how many generations it is below the command.
BLOWS = [
    (0, signal.SIGKILL),
    (0, signal.SIGINT),
    (0, signal.SIGTERM),
    (0, signal.SIGHUP),
    (1, signal.SIGKILL),
    (2, signal.SIGKILL),
]


def strike(command: psutil.Popen, generation: int, blow: int, ready: Callable[[], bool]) -> str:
    """Signal the command or a descendant once `ready`. Returns what it printed."""
    [_], [server], _ = generations(command)
    while command.poll() is None and not ready():
        time.sleep(0.001)
    family = [command, server]
    with contextlib.suppress(psutil.Error, IndexError):  # it has finished
        family += server.children()
        family[generation].send_signal(blow)
    errors = command.communicate()[1]
    assert not survivors(family)
    return errors


def main() -> None:
    parser = argparse.ArgumentParser("python -m fuzz.faults", description=__doc__)
    parser.add_argument("--blows", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, selection = random.Random(arguments.seed), [*SELECTION, "--jobs", "2"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "out")
        start(folder, selection).communicate()
        whole, landed = contents(folder), 0
        assert whole
        while landed < arguments.blows:
            (folder / rng.choice(sorted(whole))).unlink(missing_ok=True)
            generation, blow = BLOWS[landed % len(BLOWS)]
            command = start(folder, [*selection, "--force"])
            errors = strike(command, generation, blow, _moment(folder, len(whole), rng))
            left = contents(folder, "*.ptn")
            assert "Traceback" not in errors, errors
            assert left.items() <= whole.items()
            if command.returncode:  # or else it came too late, and is tried again
                landed += 1
                print(
                    f"{blow.name} to generation {generation}: status {command.returncode}, "
                    f"{len(left)} packages, {len(contents(folder)) - len(left)} partial files",
                    flush=True,
                )
        command = start(folder, selection)
        command.communicate()
        assert (command.returncode, contents(folder)) == (0, whole)
    print("Every package was whole, no process was left, and the next run finished the job.")


def _moment(folder: Path, packages: int, rng: random.Random) -> Callable[[], bool]:
    """While a package is being written, or a little later. A clock would miss on a busy machine."""
    old, seen = set(folder.glob(".*.partial")), set()
    count, polls = rng.randrange(packages), rng.choice([0, rng.randrange(100)])
    waited = itertools.count()

    def ready() -> bool:
        seen.update(set(folder.glob(".*.partial")) - old)
        return len(seen) >= count and next(waited) >= polls

    return ready


if __name__ == "__main__":
    main()
