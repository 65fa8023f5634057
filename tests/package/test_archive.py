"""Packages that were zipped again, moved or damaged."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import opgauge
from opgauge.package import Package
from opgauge.package.selection import select_methods
from tests.support.fuzzing.seeds import zipped
from tests.support.helpers import linear_package, results_in, rewrite, tiny_package
from tests.support.prerequisites import missing


def content(path):
    """All that a check reads."""
    package = Package(path)
    [name] = select_methods([path], ["*"])[path]
    calls = [call for s in sorted(package.sets) for call in package.sample_set(s).calls_of(name)]
    arrays = [
        package.method(name).constant("w"),
        *(a for c in calls for a in (*c.inputs, *c.outputs)),
    ]
    assert all(a.flags.aligned and not a.flags.writeable for a in arrays)
    return package.method(name), sorted(package.sets), [(a.shape, a.tobytes()) for a in arrays]


@pytest.fixture
def unzipped(tmp_path):
    """A package whose weight is expanded into a file, and its samples into memory."""
    rng = np.random.default_rng(0)
    x, weight = (rng.standard_normal((rows, 128), np.float32) for rows in (3, 200))
    with zipfile.ZipFile(linear_package(tmp_path / "a.ptn", x, weight)) as archive:
        archive.extractall(tmp_path / "mön dossier")
    return tmp_path / "mön dossier"


@pytest.mark.parametrize(
    "command",
    [
        "zip -qr ../b.ptn .",
        "zip -qr0 ../b.ptn .",
        "zip -qr9 -fz ../b.ptn .",
        "zip -qr - . | cat > ../b.ptn",
        "cd .. && echo a comment | zip -qrz b.ptn 'mön dossier'",
    ],
)
def test_a_package_reads_the_same_after_zip(tmp_path, unzipped, command):
    if not shutil.which("zip"):
        missing("zip")
    subprocess.run(command, shell=True, cwd=unzipped, check=True)
    assert content(tmp_path / "b.ptn") == content(tmp_path / "a.ptn")


@pytest.mark.parametrize(
    "rename", [lambda name: f"./{name}", lambda name: name.replace("/", "\\"), "a/b/{}".format]
)
def test_the_spellings_and_litter_of_other_zip_tools_are_understood(tmp_path, rename):
    with zipfile.ZipFile(tiny_package(tmp_path / "a.ptn")) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members |= {"samples/": b"", "samples/README": b"", "samples/golden/.DS_Store": b"?"}
    members = {rename(name): data for name, data in members.items()}
    members["__MACOSX/._program.ptg"] = b"?"
    (tmp_path / "b.ptn").write_bytes(zipped(members, zipfile.ZIP_DEFLATED))
    assert content(tmp_path / "b.ptn") == content(tmp_path / "a.ptn")


def test_it_checks_the_same_zipped_again_and_under_a_path_with_spaces_and_accents(cli, tmp_path):
    path = Path(__file__).parents[1] / "data/format1_8da4w.ptn"
    shutil.unpack_archive(path, tmp_path / "unzipped", "zip")
    folder = tmp_path / "données d'été [1]"
    folder.mkdir()
    shutil.move(
        shutil.make_archive(tmp_path / "x", "zip", tmp_path / "unzipped"), folder / path.name
    )
    (folder / f"._{path.name}").write_text("what macOS leaves beside a copied file")
    results = []
    for source in (path, folder):
        report = folder / "résultat 1.json"
        done = cli("check", source, "--engine", "reference", "--json", report, TMPDIR=str(folder))
        assert done.returncode == 0, done.stderr
        results.append({name: r | {"rerun": None} for name, r in results_in(report).items()})
    assert results[0] == results[1]
    assert list(results[0]) == list(Package(path).methods)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path, compression):
    ones = np.ones((1, 2), np.float32)
    path = rewrite(linear_package(tmp_path / "a.ptn", ones, ones), tmp_path / "b.ptn", compression)
    whole, expected, refused = path.read_bytes(), content(path), 0
    for at in range(0, len(whole), 3):
        path.unlink()
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            assert content(path) == expected, at
        except opgauge.PackageError:
            refused += 1
    assert refused > len(whole) / 3 * 0.7


def test_a_flipped_bit_in_a_tensor_is_damage_and_never_the_engines_failure(cli, tmp_path):
    path = tiny_package(tmp_path / "a.ptn")
    package, whole = Package(path), path.read_bytes()
    [call] = package.sample_set("golden").calls_of("forward")
    for tensor in (package.method("forward").constant("w"), *call.inputs, *call.outputs):
        data = bytearray(whole)
        data[whole.index(tensor.tobytes()) + 3] ^= 0x40
        (tmp_path / "b.ptn").write_bytes(data)
        for use in (opgauge.inspect, lambda path: opgauge.check(path, engine="reference")):
            with pytest.raises(opgauge.PackageError, match=r"b\.ptn: damaged: .*checksum"):
                use(tmp_path / "b.ptn")
    done = cli("check", "b.ptn", "--engine", "reference")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_package_cut_short_anywhere_is_refused(tmp_path):
    whole = tiny_package(tmp_path / "a.ptn").read_bytes()
    for size in range(4, len(whole), 13):
        (tmp_path / "b.ptn").write_bytes(whole[:size])
        with pytest.raises(opgauge.PackageError, match="truncated"):
            Package(tmp_path / "b.ptn")


def test_a_member_that_expands_beyond_its_stated_size_is_damaged(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ptn", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("program.ptg", bytes(20 << 20))
        archive.infolist()[0].file_size = 100
    with pytest.raises(opgauge.PackageError, match="damaged"):
        Package(tmp_path / "a.ptn")


def test_members_may_not_share_their_bytes(tmp_path):
    with zipfile.ZipFile(tiny_package(tmp_path / "a.ptn"), "a") as archive:
        archive.writestr("again", b"")
        archive.infolist()[-1].header_offset = 0
    with pytest.raises(opgauge.PackageError, match="does not fit its place"):
        Package(tmp_path / "a.ptn")


def test_what_cannot_be_read_says_why(tmp_path):
    path = tiny_package(tmp_path / "a.ptn")
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "two").write_bytes(zipped({"a/program.ptg": b"", "b/program.ptg": b""}))
    for odd, complaint in {
        rewrite(path, tmp_path / "b.ptn", zipfile.ZIP_BZIP2): "zip it again with deflate",
        tmp_path / "pipe": "a pipe or a device",
        tmp_path / "two": "2 packages in it",
        tmp_path: "is a directory",
    }.items():
        with pytest.raises(opgauge.PackageError, match=complaint):
            Package(odd)


def test_an_open_package_is_untouched_by_its_replacement(tmp_path):
    package = Package(tiny_package(tmp_path / "a.ptn"))
    tiny_package(tmp_path / "a.ptn", name="a_longer_name" * 9)
    package.verify()
    assert list(package.sample_set("golden").samples_of) == ["forward"]
