"""A headless Firefox that makes no call of its own."""

import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from marionette_driver.marionette import Marionette

# Marionette's own preferences turn off updates and telemetry. Offline, these close what is left.
QUIET = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}
# Spares the processes that Firefox would start in advance, and a software GPU.
LEAN = {
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtab.preload": False,
    "gfx.webrender.software": True,
    "ui.prefersReducedMotion": 1,
}


def find_firefox() -> str | None:
    names = (os.environ.get("FIREFOX", "firefox-esr"), "firefox")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def firefox() -> Iterator[Marionette]:
    """Playwright drives only a patched Firefox of its own. Marionette is built into every one."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        driver = Marionette(
            app="fxdesktop",
            bin=find_firefox(),
            port=port,
            headless=True,
            app_args=["--offline"],
            prefs=QUIET | LEAN,
            workspace=folder,
            gecko_log=folder,
        )
        try:
            driver.start_session()
            yield driver
        finally:
            driver.cleanup()
