"""Engines that behave as users' do on a bad day."""

import ctypes
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from opgauge import Unsupported
from tests.support.kernels.linear_tables import HONEST


class Moody:
    """Honest, but for the methods of the case `small`, where it does what `mood` says."""

    def __init__(self, mood="fine"):
        self.mood = mood

    def load(self, method):
        honest = HONEST["blas"].load(method)
        return (lambda x: self.misbehave(honest(x))) if method.name.startswith("small") else honest

    def misbehave(self, y):
        match self.mood:
            case "segfault":
                ctypes.string_at(0)
            case "hang":
                Path("worker.pid").write_text(str(os.getpid()))
                time.sleep(600)
            case "exit":
                sys.exit("giving up")
            case "raise":
                raise KeyError("no such kernel")
            case "decline":
                raise Unsupported("too small for me")
            case "chatter":
                print("chatter on stdout")
                os.write(1, b"chatter from C\n")
                warnings.warn("chatter as a warning", stacklevel=1)
            case "dtype":
                return y.astype(np.float64)
            case "shape":
                return y.T
            case "none":
                return None
        return y


class Declines:
    def load(self, method):
        raise Unsupported("not today")


class ReusesItsBuffer:
    def load(self, method):
        honest, buffers = HONEST["blas"].load(method), {}

        def kernel(x):
            y = honest(x)
            buffer = buffers.setdefault("out", y)
            buffer[...] = y
            return buffer

        return kernel


def not_an_engine():
    return 42
