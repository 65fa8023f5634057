"""`opgauge audit` on real models: `python -m benchmarks.audit [coverage] [faults] [cost]`.

Downloads the models from Hugging Face, and needs `transformers` and `polygraphy`: `make audit`.
"""

import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx.reference import ReferenceEvaluator

import opgauge
from benchmarks.measure import OPGAUGE, measure
from opgauge.report.audit_findings import coverage
from opgauge.report.text import table
from tests.support.models import onnx_models, planted

MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
FILES = {
    "minilm": (MINILM, "onnx/model.onnx"),
    "minilm int8": (MINILM, "onnx/model_quantized.onnx"),
    "kokoro int8": (KOKORO, "onnx/model_quantized.onnx"),
}
SMALL = {
    "cnn": onnx_models.cnn,
    "integer cnn": onnx_models.integer_cnn,
    "int4": onnx_models.int4_layers,
}
SMOLLM2 = Path("build/smollm2.pt2")
EXPORT = """
import sys, torch, transformers

class Logits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def forward(self, input_ids):
        return self.model(input_ids, use_cache=False).logits

ids, tokens = torch.arange(12)[None], {1: torch.export.Dim("tokens", min=2, max=512)}
program = torch.export.export(Logits().eval(), (ids,), dynamic_shapes=[tokens])
torch.export.save(program, sys.argv[1])
"""
# The baseline for memory: one run with every tensor as an output, as comparing tools make it.
TAP_ALL = """
import sys, time, numpy, onnx
from tests.support.models.onnx_models import every_tensor
tensors = every_tensor(onnx.load(sys.argv[1]), dict(numpy.load(sys.argv[2])))
time.sleep(0.5)  # for the memory to be sampled
"""


def path_of(name: str) -> Path:
    if name in FILES:
        return Path(hf_hub_download(*FILES[name]))
    if not SMOLLM2.exists():
        SMOLLM2.parent.mkdir(exist_ok=True)
        subprocess.run([sys.executable, "-c", EXPORT, SMOLLM2], check=True)
    return SMOLLM2


def held_to_a_bound(folder: Path) -> None:
    rows = [["", "engine", "nodes", "held to a bound", "share", "not passed", "unexplained"]]
    runs = [
        *((name, "onnxruntime") for name in FILES),
        ("smollm2", "torch"),
        ("smollm2", "onnxruntime"),
    ]
    for name, engine in runs:
        report = opgauge.audit(path_of(name), engine=engine)
        (audit,), (judged, gaps) = report.audits, coverage(report.results)
        wrong = [r for r in report.results if r.verdict in ("fail", "differs", "error")]
        share, unexplained = f"{judged / audit.nodes:.1%}", sum(not r.causes for r in wrong)
        rows.append([name, engine, audit.nodes, judged, share, len(wrong), unexplained])
        print(name, engine, *audit.notes, *gaps, sep="\n  ", flush=True)
    print("\n".join(table(rows, left=2)))


def polygraphy_flags(honest: dict, faulty: dict, tolerance: float) -> list[str]:
    """The tensors that it calls mismatched, in the order of the graph."""
    from polygraphy.comparator import IterationResult, SimpleCompareFunc
    from polygraphy.logger import G_LOGGER

    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    ours, theirs = (
        IterationResult({name: side[name] for name in honest}) for side in (faulty, honest)
    )
    with np.errstate(all="ignore"):
        matches = SimpleCompareFunc(rtol=tolerance, atol=tolerance)(ours, theirs)
    return [name for name, match in matches.items() if not match]


def second_opinion(model: onnx.ModelProto, inputs: dict) -> dict:
    """What Polygraphy compares with: another honest engine's tensors, where one runs the model."""
    names = [name for node in model.graph.node for name in node.output]
    if any(node.domain for node in model.graph.node):
        found = onnx_models.every_tensor(model, inputs)
    else:
        newer = onnx.version_converter.convert_version(
            model, max(model.opset_import[0].version, 19)
        )
        found = ReferenceEvaluator(newer).run(None, inputs, intermediate=True)
    return {name: np.asarray(found[name], order="C") for name in names if name in found}


def planted_faults(folder: Path) -> None:
    tolerances, counts = (1e-5, 1e-3, 1e-1), Counter[object]()
    for name in dict.fromkeys(fault.model for fault in planted.FAULTS):
        path = onnx_models.saved(SMALL[name](), folder) if name in SMALL else path_of(name)
        model = onnx.load(path)
        inputs = onnx_models.feeds(model)
        honest = second_opinion(model, inputs)
        np.savez(folder / "dump.npz", **(right := onnx_models.every_tensor(model, inputs)))
        usual = {t: set(polygraphy_flags(honest, right, t)) for t in tolerances}
        counts.update((t, "false alarms") for t in tolerances if usual[t])
        counts["false alarms"] += not opgauge.audit(path, tensors=folder / "dump.npz").passed()
        for fault in (fault for fault in planted.FAULTS if fault.model == name):
            dump = planted.dump_with(model, inputs, fault.node, fault.kernel)
            np.savez(folder / "dump.npz", **dump)
            results = opgauge.audit(path, tensors=folder / "dump.npz").results
            wrong = [r for r in results if r.verdict in ("fail", "differs", "error")]
            ids = {finding.id for result in wrong for finding in result.causes}
            is_named = bool(ids) and ids <= set(fault.causes.split())
            counts["first"] += bool(wrong) and wrong[0].method == fault.node
            counts["alone"] += [result.method for result in wrong] == [fault.node]
            counts["named"] += is_named
            counts["misnamed"] += bool(ids) and not is_named
            found = f"{len(wrong)} wrong, {sorted(ids)}"
            print("ok" if is_named else "--", name, fault.node, fault.what, found, flush=True)
            outputs = next(
                list(node.output) for node in model.graph.node if node.name == fault.node
            )
            moved = {n: y for n, y in honest.items() if not np.array_equal(dump[n], right[n])}
            for tolerance in tolerances:  # of the other tensors it says what it said before
                flagged = {*polygraphy_flags(moved, dump, tolerance), *usual[tolerance] - {*moved}}
                flags = [tensor for tensor in honest if tensor in flagged]
                counts[tolerance, "first"] += bool(flags) and flags[0] in outputs
                counts[tolerance, "alone"] += bool(flags) and set(flags) <= set(outputs)
    columns = ("first", "alone", "named", "misnamed", "false alarms")
    rows = [
        [f"of {len(planted.FAULTS)} faults", *columns],
        ["opgauge", *map(counts.__getitem__, columns)],
    ]
    rows += [
        [f"Polygraphy at {t:g}", *(counts[t, column] for column in columns)] for t in tolerances
    ]
    print("\n".join(table(rows)))


def time_and_memory(folder: Path) -> None:
    """Longer inputs enlarge both the largest tensor and the sum. More layers, only the sum."""
    runs = [("minilm", path_of("minilm"), tokens) for tokens in (16, 50, 500)]
    for layers in (2, 20):
        path = onnx_models.saved(onnx_models.transformer(layers, 96, 12), folder, f"{layers}")
        runs.append((f"{layers} layers", path, 256))
    memory = ["all tensors, MB", "largest, MB", "audit, MB", "all tapped at once, MB"]
    rows, inputs = [["", "tokens", *memory, "s", "CPU s"]], folder / "inputs.npz"
    for name, path, tokens in runs:
        np.savez(inputs, **(given := onnx_models.feeds(model := onnx.load(path), tokens)))
        sizes = [array.nbytes / 1e6 for array in onnx_models.every_tensor(model, given).values()]
        baseline = measure([sys.executable, "-c", TAP_ALL, path, inputs])
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        cost = measure([*OPGAUGE, "audit", path, "--engine", "onnxruntime", "--inputs", inputs])
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        figures = sum(sizes), max(sizes), cost.total_mb, baseline.total_mb, cost.seconds, cpu
        rows.append([name, tokens, *(f"{x:.0f}" if x > 20 else f"{x:.1f}" for x in figures)])
    print("\n".join(table(rows)))


PARTS = {"coverage": held_to_a_bound, "faults": planted_faults, "cost": time_and_memory}


def main() -> None:
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder))


if __name__ == "__main__":
    main()
