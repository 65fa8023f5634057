"""Checks the kernel with one line: python one_line.py [ARITHMETIC]"""

import sys

import numpy as np
import torch.nn.functional as F
from kernel import linear

import opgauge

x, w = np.random.default_rng(0).standard_normal((2, 64, 256), np.float32)
arithmetic = sys.argv[1] if sys.argv[1:] else None
try:
    opgauge.assert_correct(linear(x, w), F.linear, x, w, arithmetic=arithmetic)
except AssertionError as error:
    print(error)
    sys.exit(1)
print("It is correct.")
