"""Well-formed files that hold graphs which are wrong, vast or ill-meant."""

import os
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import opgauge
from opgauge.package import (
    AffineGroup,
    Call,
    Constant,
    Dim,
    Graph,
    Method,
    Node,
    Output,
    Package,
    Ref,
    SampleSet,
    TensorSpec,
    write_package,
)
from opgauge.verdicts import judge_package
from tests.support.helpers import results_in, spec

X = np.ones((2, 4), np.float32)
F32, U8 = X.dtype, np.dtype("uint8")


def relu(source, result):
    return Node(result, "aten.relu.default", {"self": Ref(source)}, (Output(result),))


def method_of(*nodes, name="m", outputs=("y",), specs=(), constants=(), **data):
    graph = Graph(nodes, ("x",), outputs, {"x": spec(X), "y": spec(X), **dict(specs)})
    constants = {key: Constant(key, spec(array)) for key, array in data.items()} | dict(constants)
    return Method(name, graph, constants, data=data)


def package_of(path, *methods, inputs=(X,), outputs=(X,)):
    samples = SampleSet([[Call(method.name, inputs, outputs)] for method in methods])
    write_package(path, methods, {"golden": samples, "precise": samples})
    return path


def declaring(weight, **data):
    return method_of(relu("x", "y"), constants={"w": Constant("w", weight)}, **data)


INT4 = TensorSpec(U8, (4, 8), quant=AffineGroup("s", F32, -8, 7, 4))
BRANCH = Node("y", "higher_order.cond", {"1": method_of(relu("z", "y")).graph}, (Output("y"),))
MALFORMED = {
    r"reads 'b' before it is computed \(a cycle": method_of(relu("b", "y"), relu("y", "b")),
    "reads 'y' before it is computed": method_of(relu("y", "y")),
    "reads 'ghost' but nothing defines it": method_of(relu("ghost", "y")),
    "reads 'z' but nothing defines it": method_of(BRANCH),
    "output 'y' is never computed": method_of(relu("x", "z")),
    "'y' is defined twice": method_of(relu("x", "y"), relu("y", "y")),
    "'x' is defined twice": method_of(relu("x", "y"), x=X),
    r"declared f32\[3, 4\] but stored as f32\[2, 4\]": declaring(TensorSpec(F32, (3, 4)), w=X),
    "has a dynamic shape": declaring(TensorSpec(F32, (Dim(1, 2), 4)), w=X),
    "15 bytes are not": declaring(INT4, w=np.zeros(15, U8), s=X),
    "scales are not": declaring(INT4, w=np.zeros(16, U8), s=X[0]),
    "missing constant 's'": declaring(INT4, w=np.zeros(16, U8)),
    r"'v' of method 'm', f32\[1048576, 1048576\], is over the limit": method_of(
        relu("x", "v"), relu("v", "y"), specs={"v": TensorSpec(F32, (2**20, 2**20))}
    ),
    r"does not fit its inputs: f32\[2, 4\] is not f32\[3..9, 4\]": method_of(
        relu("x", "y"), specs={"x": TensorSpec(F32, (Dim(3, 9), 4))}
    ),
    r"does not fit its outputs: f32\[2, 4\] is not uint8\[2, 4\]": method_of(
        relu("x", "y"), specs={"y": TensorSpec(U8, (2, 4))}
    ),
    "does not fit its outputs: it has 1, not 2": method_of(relu("x", "y"), outputs=("y", "x")),
}


@pytest.mark.parametrize("complaint", MALFORMED)
def test_a_malformed_graph_is_refused_before_any_engine_starts(tmp_path, monkeypatch, complaint):
    monkeypatch.setattr("subprocess.Popen", None)
    path = package_of(tmp_path / "a.ptn", MALFORMED[complaint])
    with pytest.raises(opgauge.PackageError, match=f"a.ptn: .*{complaint}"):
        opgauge.check(path, engine="reference")


def judged(path, outputs=(X,)):
    [result] = judge_package("test", Package(path), {"m": [outputs]})
    return result


def outer_sum(size, declared):
    """A row plus a column, added up again to the shape of the row."""
    row = np.ones((1, size), np.float32)
    nodes = [
        Node(
            "v",
            "aten.add.Tensor",
            {"self": Ref("x"), "other": Ref("w"), "alpha": 1},
            (Output("v"),),
        ),
        Node("y", "aten.linear.default", {"input": Ref("v"), "weight": Ref("u")}, (Output("y"),)),
    ]
    specs = {"x": spec(row), "v": TensorSpec(F32, declared), "y": spec(row.T)}
    return method_of(*nodes, specs=specs, w=row.T, u=row), [row], [2 * size * row.T]


def test_an_intermediate_too_vast_for_the_reference_leaves_the_ratio_rule(tmp_path):
    for size, rule in ((64, "bound"), (8192, "ratio")):
        method, inputs, outputs = outer_sum(size, (size, size))
        result = judged(
            package_of(tmp_path / "a.ptn", method, inputs=inputs, outputs=outputs), outputs
        )
        assert (result.verdict, result.rule) == ("pass", rule)
    assert "computes 67,125,248 elements" in result.fallback


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only Linux caps memory")
def test_an_intermediate_that_hides_its_size_cannot_take_the_machines_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    size = 16384  # 2 GiB in float64, which the system would grant
    method, inputs, outputs = outer_sum(size, (Dim(1, None), size))
    dynamic = {name: TensorSpec(F32, (Dim(1, None), n)) for name, n in (("y", 1), ("x", size))}
    method = replace(method, graph=replace(method.graph, specs=method.graph.specs | dynamic))
    path = package_of(tmp_path / "a.ptn", method, inputs=inputs, outputs=outputs)
    with pytest.raises(opgauge.PackageError, match=r"ran out of memory.*--rule ratio"):
        judged(path, outputs)
    assert np.empty(size * size).size  # the cap is gone


def test_a_tensor_of_the_highest_rank_leaves_the_ratio_rule(tmp_path):
    deep = np.ones((1,) * 64, np.float32)
    method = method_of(relu("x", "y"), specs={"x": spec(deep), "y": spec(deep)})
    path = package_of(tmp_path / "a.ptn", method, inputs=[deep], outputs=[deep])
    results = [judged(path, [output]) for output in (deep, deep + 1)]
    assert [(r.verdict, r.rule) for r in results] == [("pass", "ratio"), ("fail", "ratio")]


HOSTILE_NAMES = [
    "../../escaped",
    "x; import os; os.mkdir('pwned') #",
    '*/ "); system("mkdir pwned"); /*\n#error pwned',
    "<script>pwned()</script>]]>&\x00",
    "$(mkdir pwned) `mkdir pwned` \x1b]0;pwned\x07[bold]",
]


def renamed(name, op="aten.linear.default"):
    """A linear whose method, node, values and data key all hold `name`."""
    x, w, y = (f"{name}{role}" for role in "xwy")
    node = Node(name, op, {"input": Ref(x), "weight": Ref(w), "bias": None}, (Output(y),))
    graph, weight = Graph((node,), (x,), (y,), {x: spec(X), y: spec(X)}), np.eye(4, dtype=F32)
    return Method(name, graph, {w: Constant(name, spec(weight))}, data={name: weight})


def test_names_and_ops_that_hold_code_markup_or_paths_do_nothing(cli, tmp_path):
    work, canary = tmp_path / "a/b/c", tmp_path / "canary"
    work.mkdir(parents=True)
    reads = {"filename": str(canary), "shared": True, "size": 8}
    effects = [
        method_of(Node("y", "aten.from_file.default", reads, (Output("y"),)), name="from_file"),
        method_of(Node("y", "os.mkdir", {"0": str(canary)}, (Output("y"),)), name="mkdir"),
        renamed("op", HOSTILE_NAMES[3]),
    ]
    path = package_of(work / "<b>é.ptn", *map(renamed, HOSTILE_NAMES), *effects)
    wrong = package_of(work / "wrong.ptn", *map(renamed, HOSTILE_NAMES), outputs=[X + 1])
    reports = [word for kind in ("json", "html", "junit") for word in (f"--{kind}", work / kind)]
    done = cli("check", path, "--engine", "reference", *reports[:2])
    verdicts = [result["verdict"] for result in results_in(work / "json").values()]
    assert verdicts == ["pass"] * len(HOSTILE_NAMES) + ["unsupported"] * len(effects)

    (work / "zeros.py").write_text("class Zeros:\n    load = lambda self, method: lambda x: 0 * x")
    failed = cli("check", path, wrong, "--engine", f"{work}/zeros.py:Zeros", *reports)
    assert failed.returncode == 1, failed.stderr
    assert not {"\x1b", "\x07", "\0"} & set(
        done.stdout + failed.stdout + cli("inspect", path).stdout
    )
    assert "<script>pwned" not in (work / "html").read_text()
    assert len(ElementTree.parse(work / "junit").findall(".//testcase")) == 13
    for form in ("npy", "c"):
        opgauge.export(path, work / form, format=form)
    sources = "".join(file.read_text() for file in work.glob("c/**/*.[ch]"))
    assert sources
    assert "\n#error pwned" not in sources
    assert 'system("' not in sources
    outside = [
        p for p in tmp_path.rglob("*") if not work.is_relative_to(p) and work not in p.parents
    ]
    assert (outside, list(work.rglob("pwned"))) == ([], [])
