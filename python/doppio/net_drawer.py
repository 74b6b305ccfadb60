"""Pictures of nets, as in caffe2.python.net_drawer. They need pydot and Graphviz."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable, Sequence
from typing import Any

from doppio._graph.dataflow import get_output_producers, get_ssa
from doppio.proto import caffe2_pb2

__all__ = [
    "BLOB_STYLE",
    "OP_STYLE",
    "GetBlobNodeProducer",
    "GetGraphPngSafe",
    "GetOpNodeProducer",
    "GetOperatorMapForPlan",
    "GetPlanGraph",
    "GetPydotGraph",
    "GetPydotGraphMinimal",
]

OP_STYLE = {"shape": "box", "style": "filled", "fillcolor": "#6f4e37", "fontcolor": "white"}
BLOB_STYLE = {"shape": "ellipse"}

_OpNodeProducer = Callable[[caffe2_pb2.OperatorDef, int], Any]
_BlobNodeProducer = Callable[..., Any]


def _pydot() -> Any:
    try:
        import pydot
    except ImportError as error:
        raise ImportError("drawing a net needs the package pydot, and Graphviz") from error
    return pydot


def _quoted(text: str) -> str:
    """Graphviz shows this as it is: no name becomes markup, an escape or a port."""
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("&", "&amp;")):
        text = text.replace(special, escaped)
    return '"{}"'.format("".join(c if c.isprintable() else "?" for c in text))


def GetOpNodeProducer(append_output: bool, **kwargs: Any) -> _OpNodeProducer:
    """Makes the nodes of operators, with these attributes of Graphviz."""

    def produce(op: caffe2_pb2.OperatorDef, op_id: int) -> Any:
        title = f"{op.name}/{op.type}" if op.name else op.type
        lines = [f"{title} (op#{op_id})", *(op.output if append_output else ())]
        return _pydot().Node(f"op{op_id}", **{"label": _quoted("\n".join(lines)), **kwargs})

    return produce


def GetBlobNodeProducer(**kwargs: Any) -> _BlobNodeProducer:
    return lambda node_name, label: _pydot().Node(node_name, label=label, **kwargs)


def _net_of(operators_or_net: Any) -> caffe2_pb2.NetDef:
    net = operators_or_net.Proto() if hasattr(operators_or_net, "Proto") else operators_or_net
    return net if isinstance(net, caffe2_pb2.NetDef) else caffe2_pb2.NetDef(op=net)


def _graph(name: str | None, rankdir: str) -> Any:
    return _pydot().Dot(_quoted(name or "unnamed"), rankdir=rankdir)


def _add_nodes(graph: Any, nodes: Sequence[Any]) -> Sequence[Any]:
    for node in nodes:
        graph.add_node(node)
    return nodes


def GetPydotGraph(
    operators_or_net: Any,
    name: str | None = None,
    rankdir: str = "LR",
    op_node_producer: _OpNodeProducer | None = None,
    blob_node_producer: _BlobNodeProducer | None = None,
) -> Any:
    """A pydot.Dot with a node for each operator, and for each value that a blob takes."""
    net = _net_of(operators_or_net)
    graph = _graph(name or net.name, rankdir)
    op_node = op_node_producer or GetOpNodeProducer(False, **OP_STYLE)
    blob_node = blob_node_producer or GetBlobNodeProducer(**BLOB_STYLE)
    ssa, _ = get_ssa(net)
    values = dict.fromkeys(value for read, written in ssa for value in read + written)
    blobs = {v: blob_node(f"blob{i}", label=_quoted(v[0])) for i, v in enumerate(values)}
    _add_nodes(graph, list(blobs.values()))
    ops = _add_nodes(graph, [op_node(op, i) for i, op in enumerate(net.op)])
    for op, (read, written) in zip(ops, ssa):
        for ends in [(blobs[v], op) for v in read] + [(op, blobs[v]) for v in written]:
            graph.add_edge(_pydot().Edge(*ends))
    return graph


def GetPydotGraphMinimal(
    operators_or_net: Any,
    name: str | None = None,
    rankdir: str = "LR",
    minimal_dependency: bool = False,
    op_node_producer: _OpNodeProducer | None = None,
) -> Any:
    """Only the operators. `minimal_dependency` leaves out the edges that others imply."""
    net = _net_of(operators_or_net)
    graph = _graph(name or net.name, rankdir)
    op_node = op_node_producer or GetOpNodeProducer(False, **OP_STYLE)
    ops = _add_nodes(graph, [op_node(op, i) for i, op in enumerate(net.op)])
    ssa, _ = get_ssa(net)
    producers = get_output_producers(ssa)
    ancestors: list[set[int]] = []
    for op, (read, _) in zip(ops, ssa):
        parents = {producers[value] for value in read if value in producers}
        implied = {i for parent in parents for i in ancestors[parent]}
        ancestors.append(parents | implied if minimal_dependency else set())
        for parent in sorted(parents - implied):
            graph.add_edge(_pydot().Edge(ops[parent], op))
    return graph


def GetOperatorMapForPlan(plan_def: caffe2_pb2.PlanDef) -> dict[str, Any]:
    """The operators of each of the plan's nets."""
    return {
        f"{plan_def.name}_{net.name or f'network_{i}'}": net.op
        for i, net in enumerate(plan_def.network)
    }


def GetPlanGraph(plan_def: caffe2_pb2.PlanDef, name: str | None = None, rankdir: str = "TB") -> Any:
    """The tree of the plan's steps, with their nets as its leaves."""
    graph = _graph(name or plan_def.name, rankdir)
    numbers = itertools.count()

    def add(label: str, parent: Any, **style: str) -> Any:
        node = _pydot().Node(f"node{next(numbers)}", label=_quoted(label), **style)
        graph.add_node(node)
        if parent is not None:
            graph.add_edge(_pydot().Edge(parent, node))
        return node

    def add_step(step: caffe2_pb2.ExecutionStep, parent: Any) -> None:
        repeats = f"\n{step.num_iter} times" if step.HasField("num_iter") else ""
        until = f"\nuntil {step.should_stop_blob}" if step.should_stop_blob else ""
        at_once = "\nconcurrent" if step.concurrent_substeps else ""
        node = add(step.name + repeats + until + at_once, parent, **OP_STYLE)
        for net in step.network:
            add(net, node, **BLOB_STYLE)
        for substep in step.substep:
            add_step(substep, node)

    for step in plan_def.execution_step:
        add_step(step, None)
    return graph


def GetGraphPngSafe(func: Callable[..., Any], *args: Any, **kwargs: Any) -> bytes:
    """The PNG of the graph that `func` returns, or no bytes and a warning if drawing fails."""
    try:
        return bytes(func(*args, **kwargs).create_png())
    except Exception as error:
        logging.getLogger("doppio").warning("cannot draw the graph: %s", error)
        return b""
