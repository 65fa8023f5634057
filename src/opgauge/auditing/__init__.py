"""From a model that is wrong on an engine to the node and the cause.

Each node is judged on the inputs that the engine really gave it, so no error piles up:

    model --tapping, one_by_one or a dump--> tensors --groups--> cases --judging--> results
    and then `fusion` for what taps switch off, and `effects` for what a finding does to the outputs

`auditor.py` gets the tensors, and `ledger.py` puts the results together. See docs/audit.md.
"""

import shlex
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from opgauge.arithmetics.files import Named
from opgauge.auditing import saving, tapping
from opgauge.auditing.auditor import Auditor
from opgauge.auditing.inputs import Inputs
from opgauge.auditing.ledger import Ledger
from opgauge.auditing.selection import Selection
from opgauge.auditing.tensor_files import read_tensors
from opgauge.checking import rerunning
from opgauge.checking.checker import Checker, judging_versions
from opgauge.checking.providers import DEFAULT_TIMEOUT, choose_providers
from opgauge.checking.schedule import Progress
from opgauge.errors import Interrupted, UsageError
from opgauge.judge.observation import INTERRUPTED
from opgauge.models import read_model
from opgauge.package.selection import StrPath
from opgauge.package.spill import SpillFile
from opgauge.record.selection import as_list
from opgauge.results import Audit, Origin, Report, Result, Rule, Shard


def audit(
    model: StrPath,
    *,
    engine: str | Sequence[str] = (),
    tensors: StrPath | None = None,
    command: str | Sequence[str] | None = None,
    inputs: StrPath | None = None,
    out: StrPath | None = None,
    engine_options: Mapping[str, str] | None = None,
    methods: str | Sequence[str] | None = None,
    rule: Rule = "bound",
    arithmetic: Named | None = None,
    allow: str | Sequence[str] = (),
    expect: StrPath | None = None,
    shard: tuple[int, int] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    verbose: bool = False,
    hostile: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Judge each node of a `.onnx`, `.tflite` or `.pt2` file, or each weight of a `.gguf`.

    The nodes run on each `engine` or on a `command`, or else `tensors` has what a device made of
    them. That and `inputs` are `.npz` or safetensors files, keyed by the model's tensor names.
    Without `inputs`, plausible ones are made up. `methods` are globs of node names. The folder
    `out` gets a package for each faulty node. The other arguments are those of `check`.
    """
    if bool(as_list(engine)) + (tensors is not None) + (command is not None) != 1:
        raise UsageError("give either an engine, a file of tensors or a command")
    if tensors is not None and engine_options:
        raise UsageError("engine options need an engine")
    if rule == "ratio":
        raise UsageError(
            "an audit has no PyTorch results for the ratio rule; it uses the bound rule"
        )
    settings = (engine_options or {}, timeout, verbose, hostile)
    providers = {} if tensors is not None else choose_providers(engine, None, command, *settings)
    checker = Checker(providers, rule, allow, expect, shard, arithmetic)
    folder = None if out is None else saving.vetted(Path(out))
    read = read_model(Path(model))
    selection = Selection(read, methods, shard)
    given = Inputs(read, None if inputs is None else Path(inputs))
    results, audits, descriptions, was_interrupted = list[Result](), list[Audit](), {}, False
    dump = {} if tensors is None else read_tensors(Path(tensors), read)
    runs = {p: tapping.tapper_for(read, words, *settings) for p, words in providers.items()}
    for provider, tapper in runs.items() or [(None, None)]:
        ledger = Ledger(
            read, provider.name if provider else "tensors", checker.arithmetic, selection
        )
        with closing(SpillFile(None)) as file:
            auditor = Auditor(read, ledger, file, progress)
            try:
                if was_interrupted:
                    raise KeyboardInterrupt
                if tapper is not None:
                    auditor.with_taps(tapper, given)
                elif provider is not None:
                    auditor.one_by_one(provider, given)
                else:
                    auditor.of_dump(dump, given)
            except KeyboardInterrupt:  # what has been judged is kept
                was_interrupted, ledger.unreached = True, INTERRUPTED
            source = providers[provider] if provider else ["--tensors", str(tensors)]
            words = ["opgauge", "audit", str(model), *source]
            words += [] if inputs is None else ["--inputs", str(inputs)]
            results += (_with_rerun(r, checker, words) for r in ledger.results(folder))
        audits.append(ledger.summary())
        if provider is not None:
            descriptions[provider.name] = (tapper.engine if tapper else provider).description
    digest = f"{zlib.crc32(ascii([read.path.name, methods]).encode()):08x}"
    report = Report(
        tuple(results),
        engines={name: facts for name, facts in descriptions.items() if facts},
        packages={read.path.stem: Origin(read.path.stem, "")},
        versions=judging_versions(),
        shards=tuple(Shard(one.engine, *shard, digest) for one in audits) if shard else (),
        partial=shard is not None and shard[1] > 1,
        audits=tuple(audits),
    )
    if was_interrupted:
        raise Interrupted(checker.with_expectations(report))
    return checker.with_expectations(report)


def _with_rerun(result: Result, checker: Checker, words: list[str]) -> Result:
    if result.verdict in ("pass", "unsupported") or not result.nodes:
        return result
    only = rerunning.option("--methods", rerunning.literal(result.nodes[-1]))
    return rerunning.from_here(replace(result, rerun=shlex.join([*words, *checker.rules(), *only])))
