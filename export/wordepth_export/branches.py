"""Makes a branch of each `if_any`, so that a CPU does its work only for a frame that needs it."""

from collections import defaultdict
from collections.abc import Sequence

import onnx
import onnx_ir as ir


def with_branches(model: onnx.ModelProto) -> onnx.ModelProto:
    branched = ir.from_proto(model)
    choices = defaultdict(list)
    for node in branched.graph:
        if node.op_type == "Where" and _is_for_the_whole_batch(node.inputs[0]):
            choices[node.inputs[0]].append(node)
    for alike in choices.values():
        _branch(branched.graph, alike)
    return ir.to_proto(branched)


def _is_for_the_whole_batch(condition: ir.Value | None) -> bool:
    comparison = condition and condition.producer()
    largest = comparison.predecessors() if comparison and comparison.op_type == "Greater" else []
    return [(node.op_type, len(node.inputs)) for node in largest] == [("ReduceMax", 1)]


def _branch(graph: ir.Graph, choices: Sequence[ir.Node]) -> None:
    """`choices` share a condition. The nodes that serve nothing but their first alternatives go into the branch."""
    changed, unchanged = ([ir.node("Identity", [choice.inputs[at]]) for choice in choices] for at in (1, 2))
    results = [choice.outputs[0] for choice in choices]
    condition = choices[0].inputs[0]
    fork = ir.node("If", [condition], num_outputs=len(choices))
    ir.convenience.replace_nodes_and_values(graph, choices[-1], choices, [fork], results, fork.outputs)
    inside = dict.fromkeys(changed)
    for node in reversed(graph):
        readers = node.successors()
        if (
            readers
            and all(reader in inside for reader in readers)
            and not any(map(ir.Value.is_graph_output, node.outputs))
        ):
            graph.remove(node)
            inside[node] = None
    for name, ends, nodes in [("then_branch", changed, [*inside][::-1]), ("else_branch", unchanged, unchanged)]:
        for end, result in zip(ends, results, strict=True):
            end.outputs[0].name = f"{result.name}.{name}"
        fork.attributes[name] = ir.AttrGraph(
            name, ir.Graph([], [end.outputs[0] for end in ends], nodes=nodes, name=name)
        )
    graph.sort()
