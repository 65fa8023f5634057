"""Builds a float method in memory, in the form that recording gives it."""

import numpy as np

from opgauge.package import Constant, Graph, Method, Node, Output, Ref, TensorSpec


class Draft:
    def __init__(self, dtype):
        self.dtype = dtype
        self.inputs, self.constants, self.data, self.specs, self.nodes = {}, {}, {}, {}, []

    def _spec(self, shape):
        return TensorSpec(self.dtype, tuple(map(int, shape)), tuple(range(len(shape))))

    def input(self, values):
        name = f"input_{len(self.inputs)}"
        self.inputs[name] = np.ascontiguousarray(values, self.dtype)
        self.specs[name] = self._spec(values.shape)
        return Ref(name)

    def parameter(self, values):
        if values is None:
            return None
        name = f"p_{len(self.constants)}"
        self.data[name] = np.ascontiguousarray(values, self.dtype)
        self.constants[name] = Constant(name, self._spec(values.shape))
        return Ref(name)

    def call(self, op, /, *shapes, **args):
        """Adds a node with an output of each shape, and gives the first."""
        name = f"{op.split('.')[1].lstrip('_')}_{len(self.nodes)}"
        names = [name] if len(shapes) == 1 else [f"{name}_{i}" for i in range(len(shapes))]
        self.specs.update(zip(names, map(self._spec, shapes), strict=True))
        self.nodes.append(Node(name, op, args, tuple(map(Output, names))))
        return Ref(names[0])

    def finish(self, name):
        """The method, whose result is the last node's, and its inputs."""
        results = (self.nodes[-1].outputs[0].name,)
        graph = Graph(tuple(self.nodes), tuple(self.inputs), results, self.specs)
        return Method(name, graph, self.constants, data=self.data), list(self.inputs.values())
