"""An engine's outputs, kept on disk until they are judged."""

import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path

from opgauge.judge.observation import Outcome


class Spool(Mapping[str, Outcome]):
    """Outcomes by method. It holds only offsets, so it is cheap to send to another process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets: dict[str, int] = {}

    def add(self, name: str, outcome: Outcome) -> None:
        with self._path.open("ab") as stream:
            self._offsets[name] = stream.tell()
            pickle.dump(outcome, stream, pickle.HIGHEST_PROTOCOL)

    def __getitem__(self, name: str) -> Outcome:
        with self._path.open("rb") as stream:
            stream.seek(self._offsets[name])
            outcome: Outcome = pickle.load(stream)  # written by `add`, in a private folder
        return outcome

    def __contains__(self, name: object) -> bool:
        return name in self._offsets

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)
