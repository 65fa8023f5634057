"""Temporary folders that go away however this process ends.

A killed process can't tidy up. So a small shell waits for it to end, and removes its folders. If
that shell is killed too, as when CI ends a job, the next run finds the folders unlocked, and
removes them.
"""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX, _SUFFIX = "opgauge-", ".scratch"
# In the background of a shell that ends at once, so that it is not killed with our descendants.
# It tries twice, since a program that is dying with us may still write a file.
_JANITOR = """
trap '' HUP INT TERM
exec 3<&0
{ read nothing <&3; command -p rm -rf "$0"* || { command -p sleep 1; command -p rm -rf "$0"*; }; } &
"""


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new, private folder, which is removed at the end of the block."""
    with contextlib.ExitStack() as stack:
        prefix = _prefix_in(os.path.abspath(tempfile.gettempdir()))
        made = tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(made)).absolute()
        # Named as scratch only once it is locked, or another run could take it for a dead one's.
        if sys.platform != "win32" and _lock(folder, stack):
            folder = folder.rename(f"{folder}{_SUFFIX}")
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@functools.cache
def _prefix_in(temporary: str) -> str:
    """What the names of this process's folders start with. The first call arranges the tidying."""
    prefix = f"{_PREFIX}{os.urandom(4).hex()}-"
    if sys.platform != "win32":
        _remove_abandoned(Path(temporary))
        _start_janitor(os.path.join(temporary, prefix))
    return prefix


def _start_janitor(prefix: str) -> None:
    theirs, _ = os.pipe()  # our end stays open for as long as we live
    with contextlib.suppress(OSError):  # a container may have no shell
        subprocess.run(
            ["/bin/sh", "-c", _JANITOR, prefix],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
    os.close(theirs)


def _remove_abandoned(temporary: Path) -> None:
    for folder in temporary.glob(f"{_PREFIX}*{_SUFFIX}"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if folder.lstat().st_uid == os.getuid() and _lock(folder, stack):
                shutil.rmtree(folder)


def _lock(folder: Path, stack: contextlib.ExitStack) -> bool:
    """Whether we now hold the folder, until `stack` closes or this process ends."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:  # it is in use, or its file system has no locks
        return False
    return True
