"""An accelerator whose tensors lie in f16 on their way in, whatever the op."""

import numpy as np

from tests.support.strangers import Stranger


class HalfInputs:
    def load(self, method):
        kernel = Stranger().load(method)
        return lambda *inputs: kernel(*map(_through_f16, inputs))


def _through_f16(x):
    with np.errstate(over="ignore"):
        return x.astype(np.float16).astype(x.dtype) if x.dtype == np.float32 else x
