import os
import shutil

import pytest

import opgauge
from opgauge.package import Package

SELECTION = {"ops": ["linear"], "schemes": ["float"], "cases": ["small"]}


def test_data_is_read_only_when_the_file_may_have_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("OPGAUGE_CACHE", str(tmp_path / "cache"))
    verified, verify = [], Package.verify
    monkeypatch.setattr(Package, "verify", lambda self: (verified.append(self.path), verify(self)))

    def status(folder):
        verified.clear()
        [recording] = opgauge.generate(tmp_path / folder, **SELECTION)
        return recording.status, len(verified)

    assert [status("out"), status("out")] == [("recorded", 0), ("up-to-date", 0)]
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    assert [status("copy"), status("copy")] == [("up-to-date", 1), ("up-to-date", 0)]
    for entry in (tmp_path / "cache/folders").iterdir():
        entry.write_text("[1, 2")
    assert status("copy") == ("up-to-date", 1)

    path = tmp_path / "copy/linear_float.ptn"
    whole, before = path.read_bytes(), path.stat()
    with path.open("r+b") as stream:
        stream.seek(len(whole) // 2)
        stream.write(bytes([whole[len(whole) // 2] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(opgauge.PackageError, match="damaged"):
        opgauge.check(path, engine="reference")
    assert status("copy") == ("recorded", 1)
    assert path.read_bytes() == whole
