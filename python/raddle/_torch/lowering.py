"""From a part of a graph to linalg, through torch-mlir."""

import subprocess
from pathlib import Path

import torch
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._errors import CompileError
from .partition import Part
from .support import find_memory_order, invert
from .views import is_dynamic_view, restate_view

aten = torch.ops.aten

# It would turn the two ops back into views.
PIPELINE = (
    "builtin.module(torchdynamo-export-to-torch-backend-pipeline"
    "{backend-legal-ops=aten.flatten.using_ints,aten.unflatten.int},"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)
# Each changes no element if it keeps its operand's shape and dtype.
COPIES = {
    aten._to_copy.default,
    aten.alias.default,
    aten.clone.default,
    aten.detach.default,
    aten.expand.default,
    aten.lift_fresh_copy.default,
    aten.slice.Tensor,
    aten.view.default,
    torch.ops.prims.convert_element_type.default,
}


def find_copied(node: Node) -> Node | None:
    """torch-mlir makes gathers of such copies, since it cannot compare dynamic sizes."""
    sources = node.args[:1] if node.target in COPIES else []
    if node.target is aten.cat.default:
        sources = [
            source
            for source in node.args[0]
            if not statically_known_true(source.meta["val"].numel() == 0)
        ]
    if len(sources) != 1:
        return None
    before, after = sources[0].meta["val"], node.meta["val"]
    if before.dtype != after.dtype or before.dim() != after.dim():
        return None
    sizes = zip(before.shape, after.shape, strict=True)
    return (
        sources[0]
        if all(statically_known_true(old == new) for old, new in sizes)
        else None
    )


def permute(graph: Graph, node: Node, order: list[int]) -> Node:
    result = graph.call_function(aten.permute.default, (node, order))
    result.meta["val"] = node.meta["val"].permute(order)
    return result


def read_sizes_from_tensors(graph: Graph, inputs: dict[Node, Node]) -> None:
    """So that Raddle sees which sizes are equal."""
    places: dict[object, tuple[Node, int]] = {}
    for node in inputs.values():
        for dim, size in enumerate(getattr(node.meta["val"], "shape", ())):
            if isinstance(size, torch.SymInt):
                places.setdefault(size.node.expr, (node, dim))
    for node in inputs:
        size = node.meta["val"]
        if isinstance(size, torch.SymInt) and size.node.expr in places:
            inputs[node] = graph.call_function(
                aten.sym_size.int, places[size.node.expr]
            )
            inputs[node].meta["val"] = size


def extract(part: Part) -> Graph:
    """The part alone. Its inputs and outputs have their dimensions in memory order."""
    graph = Graph()
    copies: dict[Node, Node] = {}
    arguments = [graph.placeholder(node.name) for node in part.inputs]
    if part.needs_marker:
        graph.placeholder("marker").meta["val"] = torch.empty(
            0, dtype=torch.float32, device="meta"
        )
    for node, argument in zip(part.inputs, arguments, strict=True):
        value = node.meta["val"]
        order = find_memory_order(value)
        argument.meta["val"] = value.permute(order) if order else value
        copies[node] = permute(graph, argument, invert(order)) if order else argument
    read_sizes_from_tensors(graph, copies)
    for node in part.nodes:
        if source := find_copied(node):
            copies[node] = copies[source]
        elif is_dynamic_view(node):
            operand, sizes = map_arg(node.args, copies.__getitem__)
            copies[node] = restate_view(graph, operand, sizes, node.meta["val"])
        else:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            # Dynamo adds this alias after the decompositions.
            if node.target is aten.true_divide.Tensor:
                copies[node].target = aten.div.Tensor
            if "device" in node.kwargs:
                copies[node].update_kwarg("device", torch.device("cpu"))
    outputs = []
    for node in part.outputs:
        order = find_memory_order(node.meta["val"])
        outputs.append(permute(graph, copies[node], order) if order else copies[node])
    graph.output(tuple(outputs))
    return graph


def lower(part: Part) -> str:
    from torch_mlir import _mlir_libs, ir
    from torch_mlir.dialects.torch import register_dialect
    from torch_mlir.extras.fx_importer import FxImporter

    graph = extract(part)
    context = ir.Context()
    register_dialect(context)
    importer = FxImporter(context=context)
    try:
        function = importer.import_stateless_graph(graph, func_name="main")
        # Dynamo's guards promise that no dynamic size is broadcast.
        function.attributes["torch.assume_strict_symbolic_shapes"] = ir.UnitAttr.get(
            context
        )
        imported = importer.module.operation.get_asm(enable_debug_info=True)
    except Exception as error:  # It has no exception of its own.
        raise CompileError(f"torch-mlir cannot import it: {error}") from error
    # In a process of its own, since some ops make it abort.
    tool = Path(_mlir_libs.__file__).with_name("torch-mlir-opt")
    done = subprocess.run(
        [
            tool,
            f"--pass-pipeline={PIPELINE}",
            "--mlir-print-debuginfo",
            "--mlir-print-op-on-diagnostic=false",
        ],
        input=imported,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise CompileError(
            done.stderr if done.returncode > 0 else "torch-mlir crashes on it"
        )
    return str(done.stdout)
