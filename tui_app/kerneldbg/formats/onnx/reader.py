"""An ONNX model, as a trace of one stage."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import ModelProto

from kerneldbg.errors import InputError, InvalidError, KerneldbgError, NotRunnableError, Suggestion
from kerneldbg.formats.onnx.model import load_model, skeleton
from kerneldbg.formats.onnx.sizes import Sizes, counterparts
from kerneldbg.formats.onnx.weights import UnreadableError, Weights
from kerneldbg.formats.outline import graph_stage
from kerneldbg.formats.source import ReadOptions, Source
from kerneldbg.ir.graph import Graph, Value
from kerneldbg.ir.names import Names
from kerneldbg.ops import expand
from kerneldbg.phrases import listed
from kerneldbg.trace.stage import Stage, failing
from kerneldbg.trace.trace import Trace
from kerneldbg.translate.onnx import graph_of
from kerneldbg.translate.onnx.text import ModelText


def read(source: Source, options: ReadOptions) -> list[Trace]:
    model, trace = load_model(source), Trace(source.stem, source.name)
    try:
        weights = Weights(model, source.path)
        trace.add(model_stage(model.graph.name or source.stem, model, weights, options, trace))
    except InputError as error:
        raise error.at(source.name) from None
    return [trace]


def model_stage(
    name: str, model: ModelProto, weights: Weights, options: ReadOptions, trace: Trace
) -> Stage:
    """`trace` is told of its dimensions, and of what was assumed."""
    sizes = Sizes(model, options)
    trace.dimensions |= sizes.sizes
    defaults = listed([f"{name}={size}" for name, size in sizes.defaults.items()], 12)
    if defaults:
        trace.note(f"Open dimensions were given default sizes: {defaults}. --dim NAME=N sets one.")
    text = ModelText(model, weights)
    error: KerneldbgError
    try:
        graph = graph_of(model, sizes.sizes, sizes.given, weights)
    except InvalidError as invalid:
        doubt = f"{invalid}; it may need other sizes than {defaults} (--dim)"
        error = (
            NotRunnableError(doubt).suggesting(Suggestion("dim"))
            if defaults
            else invalid.detached()
        )
    except NotRunnableError as refusal:
        if isinstance(refusal.__cause__, UnreadableError):
            raise refusal.__cause__ from None
        error = refusal.detached()
    else:
        trace.fixed |= graph.fixed
        for each in sorted(graph.spellings[name] for name in graph.fixed):
            trace.note(f"{each} decides a shape, so only your value of it is tried.")
        graph = _arranged(graph, options.like, trace) if options.like else graph
        try:
            stage = graph_stage(name, graph, expand(graph), text.listing(graph))
            return replace(stage, level="onnx", skeleton=skeleton(model))
        except (InputError, NotRunnableError) as refusal:
            error = NotRunnableError(str(refusal))
    listing = text.listing(None)
    return Stage(name, "onnx", lambda: listing, failing(error))


def _arranged(graph: Graph, like: Graph, trace: Trace) -> Graph:
    """With the inputs and outputs of `like`, in its order, as far as they pair."""
    outputs = _partners(graph.outputs, like.outputs)
    if all(each in outputs for each in like.outputs):
        if others := [graph.spellings[e.name] for e in graph.outputs if e not in outputs.values()]:
            trace.note(f"Only one model has the outputs {listed(others)}; they are not compared.")
        graph = replace(graph, outputs=tuple(outputs[each] for each in like.outputs))
    inputs = _partners(graph.inputs, like.inputs)
    lines = dict(zip(graph.inputs, graph.input_lines, strict=True))
    if spare := set(graph.inputs) - set(inputs.values()):
        if graph.needed & {each.name for each in spare}:
            return graph
        graph = graph.pruned()
    # An input that it lacks is one that it ignores, whether or not it is right to.
    names = Names(graph.values)
    own = tuple(inputs.get(e) or replace(e, name=names.fresh(e.name)) for e in like.inputs)
    return replace(graph, inputs=own, input_lines=tuple(lines.get(each, 0) for each in own))


def _partners(own: Sequence[Value], theirs: Sequence[Value]) -> dict[Value, Value]:
    """Ours, for each of theirs that has one."""
    paired = counterparts([each.name for each in own], theirs)
    return {paired[each.name]: each for each in own if each.name in paired}
