"""The graph's JSON as nodes. The blocks of `no_grad` and `autocast` are opened up."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from opgauge.errors import PackageError
from opgauge.models import limits
from opgauge.models.pt2.archive import dtype_of
from opgauge.package import Ref
from opgauge.package.dtypes import DType

_BLOCKS = ("higher_order.wrap_with_set_grad_enabled", "higher_order.wrap_with_autocast")
_FORMATS = {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format"}
_PLAIN = ("int", "ints", "float", "floats", "string", "strings", "bool", "bools")

Renaming = Callable[[str], str]


@dataclass(frozen=True)
class Size:
    """An argument that names a number which another node computes."""

    name: str


@dataclass(frozen=True)
class StoredCall:
    name: str
    op: str  # such as "aten.add.Tensor"
    args: dict[str, Any]  # those that were given. One without a name is keyed by its position.
    results: list[Any]  # a `Ref`, a `Size` or None for each, with lists opened up

    def reads(self) -> Iterator[str]:
        return (
            item.name for item in flat(list(self.args.values())) if isinstance(item, Ref | Size)
        )


def flat(items: list[Any]) -> list[Any]:
    return [leaf for item in items for leaf in (flat(item) if isinstance(item, list) else [item])]


def argument(stored: dict[str, Any], rename: Renaming = str) -> Any:
    ((kind, value),) = stored.items()
    match kind.removeprefix("as_"):
        case "tensor":
            return Ref(rename(value["name"]))
        case "tensors":
            return [Ref(rename(item["name"])) for item in value]
        case "name":
            return Size(rename(value))
        case "sym_int" | "sym_bool" | "sym_float" | "optional_tensor":
            return argument(value, rename)
        case "sym_ints" | "sym_bools" | "sym_floats" | "optional_tensors":
            return [argument(item, rename) for item in value]
        case "float":
            return float(value)  # also from "Infinity"
        case "scalar_type":
            return dtype_of(value)
        case "memory_format":
            return f"torch.{_FORMATS[value]}"
        case "layout":
            return "torch.strided"
        case "device":
            return "cpu"
        case plain if plain in _PLAIN:
            return value
    return None  # an op that takes a subgraph or an object is not one that opgauge runs


def calls_in(
    graph: dict[str, Any], dtypes: dict[str, DType], rename: Renaming = str, depth: int = 0
) -> Iterator[StoredCall]:
    """Adds to `dtypes` as it goes."""
    if depth > limits.NESTING:
        raise PackageError(f"its graphs are nested more than {limits.NESTING} deep")
    dtypes |= {rename(n): dtype_of(meta["dtype"]) for n, meta in graph["tensor_values"].items()}
    for node in graph["nodes"]:
        op, given = node["target"].removeprefix("torch.ops."), node["inputs"]
        results = flat([argument(result, rename) for result in node["outputs"]])
        if op in _BLOCKS:
            place = next(n for n, entry in enumerate(given) if "as_graph" in entry["arg"])
            passed = [argument(entry["arg"], rename) for entry in given[place + 1 :]]
            yield from _opened(given[place]["arg"]["as_graph"], passed, results, dtypes, depth)
        elif any(results):  # or else it is an assertion
            is_positional = not op.startswith(("aten.", "quantized_decomposed.", "torchao."))
            keys = (str(n) if is_positional else entry["name"] for n, entry in enumerate(given))
            args = {
                key: argument(entry["arg"], rename) for key, entry in zip(keys, given, strict=True)
            }
            own = node.get("name") if len(results) > 1 else None
            yield StoredCall(own or next(filter(None, results)).name, op, args, results)


def _opened(
    block: dict[str, Any],
    passed: list[Any],
    results: list[Any],
    dtypes: dict[str, DType],
    depth: int,
) -> Iterator[StoredCall]:
    """Its values keep their names, unless another has taken one."""
    graph, taken = block["graph"], set(dtypes)
    inputs, outputs = (
        flat([argument(item) for item in graph[side]]) for side in ("inputs", "outputs")
    )
    pairs = zip([*outputs, *inputs], [*results, *passed], strict=True)
    outer = {inner.name: own.name for inner, own in pairs if inner and own}

    def rename(name: str) -> str:
        return outer.get(name) or (f"{block['name']}.{name}" if name in taken else name)

    yield from calls_in(graph, dtypes, rename, depth + 1)
