"""A float32 ReLU for --command, in plain Python. It gives up on more than eight elements."""

import array
import json
import sys
from pathlib import Path

inputs, outputs = map(Path, sys.argv[1:])
manifest = json.loads((inputs / "manifest.json").read_text())
for call in manifest["calls"]:
    (outputs / manifest["methods"][call["method"]]["status_file"]).write_text("started")
    x = array.array("f", (inputs / call["inputs"][0]["file"]).read_bytes())
    if len(x) > 8:
        sys.exit(3)
    y = array.array("f", (value if value > 0 else 0 for value in x))
    (outputs / call["outputs"][0]["file"]).write_bytes(y.tobytes())
