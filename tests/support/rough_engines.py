"""An engine that hangs, crashes, floods and loses its device. It imports little, to start fast."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np

from opgauge import Unsupported


class Rough:
    """Negates, or is a ReLU. What else it does is in a method's name, or else in `after`.

    `after` is such as "3:unplugs": that, from the fourth method that it loads. Its files lie in the
    working folder, and `hangs` there gains a byte for each hang.
    """

    def __init__(self, after="0:"):
        if Path("unplugged").exists():
            raise OSError("no device on the bus")
        count, _, self.deed = after.partition(":")
        self.left = int(count)

    def load(self, method):
        self.left -= 1
        deed = self.deed if self.deed and self.left < 0 else method.name.partition("_")[0]
        is_relu = "relu" in method.graph.nodes[0].op

        def kernel(x):
            y = np.where(x < 0, x.dtype.type(0), x) if is_relu else -x
            return _misbehave("hangs" if Path("wedged").exists() else deed, x, y)

        return kernel


def _misbehave(deed, x, y):
    match deed:
        case "wedges" | "hangs":
            Path("wedged").touch() if deed == "wedges" else None
            with open("hangs", "a") as count:
                count.write(".")
            time.sleep(600)
        case "unplugs":
            Path("unplugged").touch()
            os._exit(5)
        case "warns":
            os.write(2, b"a warning\n")
            ctypes.CDLL(None).printf(b"and one that C keeps in its buffer")
        case "exits":
            ctypes.CDLL(None).exit(3)
        case "floods":
            for _ in range(300):
                os.write(2, b"y\n" * 50_000)
            os.write(2, b"enough\n")
            os._exit(3)
        case "overwrites":
            return np.negative(x, out=x)
        case "disconnects":
            raise ConnectionError("the connection timed out")
        case "declines":
            raise Unsupported("not this one")
        case "wrong":
            return 2 * y + 1
    return y
