"""A whole engine for float linears that works from an export's manifest, without opgauge.

opgauge check packages --command 'python engine.py {inputs} {outputs}'
"""

import json
import sys
from pathlib import Path

import numpy as np

inputs, outputs = map(Path, sys.argv[1:])
manifest = json.loads((inputs / "manifest.json").read_text())
for call in manifest["calls"]:
    method = manifest["methods"][call["method"]]
    node, *others = method["graph"]["nodes"]
    tensors = {tensor["name"]: tensor for tensor in call["inputs"] + method["constants"]}
    all_f32 = all(tensor["dtype"] == "f32" for tensor in tensors.values())
    if others or node["op"] != "aten.linear.default" or not all_f32:
        (outputs / method["status_file"]).write_text("unsupported only a linear in f32")
        continue
    arrays = {
        key: np.load(inputs / tensors[a["ref"]]["file"]) for key, a in node["args"].items() if a
    }
    y = arrays["input"] @ arrays["weight"].T + arrays.get("bias", 0)
    np.save(outputs / call["outputs"][0]["file"], y)
