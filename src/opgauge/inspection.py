"""What a package holds, as plain data."""

import os
from dataclasses import dataclass
from typing import Any

from opgauge.errors import Unsupported
from opgauge.package import AffineGroup, Method, Package
from opgauge.package.reader import blaming
from opgauge.reference.planning import plan
from opgauge.reference.state import without_state
from opgauge.results import Rule


@dataclass(frozen=True)
class MethodInfo:
    name: str
    inputs: tuple[str, ...]  # such as "f32[1, 2048]"
    outputs: tuple[str, ...]
    ops: tuple[str, ...]
    packed_weights: tuple[str, ...]  # such as "int4 g32 [512, 2048]"
    samples: int  # of `golden`
    rule: Rule | None  # the one that `check` would use by default; None if it can't judge it


@dataclass(frozen=True)
class PackageInfo:
    name: str
    size: int  # in bytes
    methods: tuple[MethodInfo, ...]
    sets: dict[str, int]  # the number of samples in each
    provenance: dict[str, Any] | None


def inspect(path: str | os.PathLike[str]) -> PackageInfo:
    package = Package(path)
    package.verify()
    sets = {name: package.sample_set(name) for name in package.sets}
    sampled = sets["golden"].samples_of if "golden" in sets else {}
    with blaming(package.path):
        methods = [
            _describe(package, name, len(sampled.get(name, ())), "precise" in sets)
            for name in package.methods
        ]
    counts = {name: len(samples) for name, samples in sets.items()}
    size = package.path.stat().st_size
    return PackageInfo(package.name, size, tuple(methods), counts, package.provenance)


def _rule(method: Method, has_precise: bool) -> Rule | None:
    try:
        plan(without_state(method).method if method.stateful else method)
    except Unsupported:
        return "ratio" if has_precise else None
    return "bound"


def _describe(package: Package, name: str, samples: int, has_precise: bool) -> MethodInfo:
    try:
        method = package.method(name)
    except Unsupported:  # it is newer than this reader
        return MethodInfo(name, (), (), (), (), samples, None)
    rule = _rule(method, has_precise) if samples else None
    packed = []
    for spec in (constant.spec for constant in method.constants.values()):
        if isinstance(quant := spec.quant, AffineGroup):
            bits = (quant.quant_max - quant.quant_min).bit_length()
            packed.append(f"int{bits} g{quant.group_size} {list(spec.shape)}")
        elif quant is not None:
            packed.append(f"{quant.name} {list(spec.shape)}")
    inputs, outputs = (
        tuple(str(method.graph.specs.get(name, name)) for name in names)
        for names in (method.graph.inputs, method.results)
    )
    ops = tuple(node.op for node in method.graph.nodes)
    return MethodInfo(method.name, inputs, outputs, ops, tuple(packed), samples, rule)
