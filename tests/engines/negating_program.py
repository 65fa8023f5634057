"""A program for --command, in plain Python. Its third argument says what goes wrong in method b."""

import json
import os
import shutil
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

inputs, outputs, mood = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
manifest = json.loads((inputs / "manifest.json").read_text())
print("booting", flush=True)
print("first complaint\n" + "more\n" * 500 + "last complaint", file=sys.stderr, flush=True)


def start_family():
    sleepers = [subprocess.Popen(["sleep", "600"], start_new_session=own) for own in (False, True)]
    Path("pids.partial").write_text(json.dumps([os.getpid(), *(s.pid for s in sleepers)]))
    Path("pids.partial").rename("pids")


for call in manifest["calls"]:
    method, file = manifest["methods"][call["method"]], outputs / call["outputs"][0]["file"]
    if mood not in ("silent", "all_at_once"):
        (outputs / method["status_file"]).write_text("started")
    x = struct.unpack("<80f", (inputs / call["inputs"][0]["file"]).read_bytes())
    y = struct.pack("<80f", *(-value for value in x))
    match mood if method["name"] == "b" else None:
        case "all_at_once":  # as if it wrote nothing until its end
            shutil.rmtree(outputs)
            sys.exit(3)
        case "exit" | "silent":
            sys.exit(3)
        case "signal":
            os.kill(os.getpid(), 15)
        case "hang":
            start_family()
            time.sleep(600)
        case "short":
            y = y[:-4]
        case "wrong":
            y = bytes(len(y))
    file.write_bytes(y)

match mood:
    case "keep":
        shutil.copytree(outputs, "kept")
    case "replay":  # as when a device's folder is fetched, though the engine never started
        shutil.rmtree(outputs)
        shutil.copytree("kept", outputs, copy_function=shutil.copyfile)
    case "dump":
        with open("dump", "w") as dump:
            for file in list(outputs.iterdir()):
                data = file.read_bytes()
                checksum = f"{zlib.crc32(file.name.encode() + data):08x}"
                print(f"@og1 begin {file.name}\n@og1 {data.hex()}\n@og1 end {checksum}", file=dump)
                file.unlink()
    case "exit_at_end":
        sys.exit(23)
    case "leak" if any(method["name"] == "b" for method in manifest["methods"]):
        sys.exit(3)
    case "crowded" if len(manifest["methods"]) == 3:
        sys.exit(3)
    case "leave":
        Path("pids").write_text(json.dumps([subprocess.Popen(["sleep", "600"]).pid]))
