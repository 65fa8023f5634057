"""Embedding, through Gather."""

from opgauge.engines.helpers.onnx_model.translator import Translator
from opgauge.package import Node


def _embedding(t: Translator, node: Node) -> list[str]:
    return [t.op("Gather", node.args["weight"], node.args["indices"])]


TRANSLATIONS = [("aten.embedding.default", _embedding)]
