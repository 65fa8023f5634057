"""Starts wgpu for one back end: quietly, and without touching the program's own use of wgpu."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import py_object, pythonapi
from typing import Any

from opgauge.errors import MissingDependencyError, UsageError, require_full_install

BACKENDS = {"vulkan": "Vulkan", "metal": "Metal", "dx12": "DX12", "gl": "GL"}  # ours: wgpu's

_owner_pid: int | None = None


def require_same_process() -> None:
    """A driver's threads don't survive a fork, so a child that used it would wait for ever."""
    if _owner_pid not in (None, os.getpid()):
        raise UsageError(
            "this process was forked after its parent loaded the GPU driver, and can't use it; "
            "start workers with multiprocessing's 'spawn' method"
        )


class Instance:
    """A wgpu instance that has only `backend`, so that wgpu can't fall back to another."""

    def __init__(self, backend: str, validation: bool) -> None:
        global _owner_pid
        require_full_install("a GPU device", "wgpu")
        import wgpu  # on use: it takes half a second
        from wgpu.backends.wgpu_native.extras import set_instance_extras

        _owner_pid = os.getpid()
        self._handle: Any = None
        # Not "Debug" too: it embeds the WGSL in a way that older validation layers reject.
        flags = ["Validation" if validation else "Empty"]
        with self._current(), _without_display_probe(), _captured_log() as messages:
            set_instance_extras(backends=[BACKENDS[backend]], flags=flags)
            self.adapters: list[Any] = wgpu.gpu.enumerate_adapters_sync()
        if validation and any("unable to find layer" in message for message in messages):
            raise MissingDependencyError(
                "validation needs the Khronos validation layer; install vulkan-validationlayers "
                "(Debian, Ubuntu) or the Vulkan SDK"
            )

    def request_device(self, adapter: Any) -> Any:
        with self._current():
            gpu = adapter.request_device_sync()
        if hasattr(os, "register_at_fork"):
            # Releasing a device waits for the driver too. Leak it in a child, so that it can exit.
            os.register_at_fork(after_in_child=lambda: pythonapi.Py_IncRef(py_object(gpu)))
        return gpu

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Stand in for wgpu's one global instance, whose back ends are fixed once it exists."""
        from wgpu.backends.wgpu_native import _helpers

        theirs, _helpers._the_instance = _helpers._the_instance, self._handle
        try:
            yield
        finally:
            self._handle, _helpers._the_instance = _helpers._the_instance, theirs


def missing_driver(backend: str) -> MissingDependencyError:
    if backend != "vulkan":
        advice = "it needs a system and a graphics driver that provide it"
    elif sys.platform == "darwin":
        advice = "macOS has no Vulkan, so choose backend='metal' or install MoltenVK"
    elif sys.platform == "win32":
        advice = "install your GPU's driver, or choose backend='dx12'"
    else:
        advice = (
            "install a driver, such as Mesa's, which also runs without a GPU: "
            "apt install libvulkan1 mesa-vulkan-drivers"
        )
    return MissingDependencyError(f"no {BACKENDS[backend]} device found; {advice}")


@contextmanager
def _without_display_probe() -> Iterator[None]:
    """Outside a desktop session, Mesa's device-select layer prints errors about Wayland."""
    headless = not os.environ.get("XDG_RUNTIME_DIR") and "NODEVICE_SELECT" not in os.environ
    if headless:
        os.environ["NODEVICE_SELECT"] = "1"
    try:
        yield
    finally:
        if headless:
            del os.environ["NODEVICE_SELECT"]


@contextmanager
def _captured_log() -> Iterator[list[str]]:
    """Keep wgpu's remarks on the drivers that it tries out of the user's log."""
    messages: list[str] = []

    def capture(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    logger = logging.getLogger("wgpu")
    level = logger.level
    logger.addFilter(capture)
    logger.setLevel(logging.DEBUG)
    try:
        yield messages
    finally:
        logger.setLevel(level)
        logger.removeFilter(capture)
