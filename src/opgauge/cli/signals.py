"""Ctrl-C, a plain `kill` and a closed terminal all end a run in the same orderly way."""

import math
import signal
import time

# People press Ctrl-C twice, and `timeout` signals both its child and its group. A signal that
# comes so soon after another is the same one, and must not cost the results that are being saved.
_ECHO_SECONDS = 1.5


def interrupt_on_signals() -> None:
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > _ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # Under nohup, or in a shell's background, some are to be ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
