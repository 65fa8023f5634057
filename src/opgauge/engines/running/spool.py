"""An engine's outputs, kept on disk until they are judged."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from opgauge.errors import Interrupted
from opgauge.judge.observation import Outcome


class Spool(Mapping[str, Outcome]):
    """Outcomes by method. It holds only offsets, so it is cheap to send to another process.

    Fill it within `with`: Ctrl-C then leaves that block as Interrupted, which carries the spool.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            raise Interrupted(self) from None

    def put_in_order(self, names: Sequence[str]) -> None:
        self._offsets = {name: self._offsets[name] for name in names if name in self}

    def add(self, name: str, outcome: Outcome) -> None:
        with self._path.open("ab") as stream:
            offset = stream.tell()
            pickle.dump(outcome, stream, pickle.HIGHEST_PROTOCOL)
        self._offsets[name] = offset  # only now, as Ctrl-C may come in between

    def __getitem__(self, name: str) -> Outcome:
        offset = self._offsets[name]  # first, since an empty spool has no file
        with self._path.open("rb") as stream:
            stream.seek(offset)
            outcome: Outcome = pickle.load(stream)  # written by `add`, in a private folder
        return outcome

    def __contains__(self, name: object) -> bool:
        return name in self._offsets

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)
