"""What `torch.export.save` writes.

`torch.export.load` would unpickle, and evaluate the expressions of dynamic sizes as Python. So
`archive` and `graph` read the file's JSON and raw tensors, and torch only says what each op means.
"""

from opgauge.errors import require_full_install

require_full_install("reading .pt2", "torch")

from opgauge.models.pt2.reader import read  # noqa: E402

__all__ = ["read"]
