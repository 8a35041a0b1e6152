from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import Linear
from kerneldbg.ir.loops import Assign, Block, Buffer, For, Kernel, Nest, Store, bound_names
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Const, Node, Read, Var, index, op, substitute, transform, variables
from kerneldbg.lower.base import TargetPass
from kerneldbg.lower.tuning.model import Model, Tile, tagged_axes
from kerneldbg.lower.tuning.nests import Perfect, masked, wrap


@dataclass(frozen=True)
class TileRegisters(TargetPass):
    """Computes a tile of outputs at once, so that each value loaded serves several of them.

    for n, m, k: acc += ...   ->   for n by 16, m by 6, k: for i < 6, j < 16: acc[i, j] += ...

    `columns` counts vectors. A size of 0 is chosen to suit the nest and the target.
    """

    name = "tile-registers"
    rows: int = 0
    columns: int = 0
    bounds = (0, 32)

    def apply(self, kernel: Kernel) -> Kernel:
        names, buffers, nests = (
            Names(each.name for each in kernel.buffers),
            list(kernel.buffers),
            [],
        )
        for nest in kernel.nests:
            shape = Perfect.of(nest)
            if shape and shape.update and any(loop.role for loop in (*shape.box, *shape.reduction)):
                model = Model(shape, nest, kernel, self.target)
                tile = model.best_size(tagged_axes(shape))
                tile = replace(
                    tile,
                    rows=(tile.row and self.rows) or tile.rows,
                    columns=(tile.column and self.columns) or tile.columns,
                )
                tiling = _Tiling(shape, nest, tile, model, names)
                nest = tiling.nest()
                buffers += tiling.locals
            nests.append(nest)
        return replace(kernel, buffers=tuple(buffers), nests=tuple(nests))


class _Tiling:
    """A tile that overhangs the tensor masks what it reads and writes there."""

    def __init__(
        self, shape: Perfect, nest: Nest, tile: Tile, model: Model, buffer_names: Names
    ) -> None:
        self._shape, self._nest, self._tile, self._model = shape, nest, tile, model
        self._buffer_names, self._names = buffer_names, Names(bound_names(nest))
        self.locals: list[Buffer] = []
        width = 1 if tile.depth else model.lanes
        self._sizes = {tile.row: tile.rows * tile.spacing, tile.column: tile.columns * width}
        self._inner: list[For] = []
        self._phases: list[For] = []
        self._points: dict[str, Node] = {}
        self._limits: dict[str, Node] = {}
        for loop in shape.box:
            if loop.name == tile.row:
                self._split(loop, tile.rows, tile.spacing, "unrolled")
        for loop in shape.box:
            if loop.name == tile.column:
                self._split(loop, tile.columns * width, 1, "unrolled" if tile.depth else "lanes")

    def _new_loop(self, like: For, suffix: str, count: int, role: str) -> For:
        return For(
            self._names.fresh(like.name + suffix),
            index(0),
            index(count),
            (),
            role=role,
            origin=like.origin,
        )

    def _split(self, loop: For, count: int, spacing: int, role: str) -> None:
        self._inner.append(self._new_loop(loop, "_in", count, role))
        point = loop.var + spacing * self._inner[-1].var
        if spacing > 1:
            self._phases.append(self._new_loop(loop, "_phase", spacing, ""))
            point += self._phases[-1].var
        self._points[loop.name] = Linear.of(point).node()
        if self._model.extents[loop.name] % (count * spacing):
            self._limits[loop.name] = op(
                "lt", self._points[loop.name], self._model.extents[loop.name]
            )

    def _at_point(self, node: Node) -> Node:
        def place(each: Node) -> Node:
            if not isinstance(each, Read):
                return each
            return masked(
                each,
                (test for name, test in self._limits.items() if name in variables(*each.indexes)),
            )

        return transform(substitute(node, self._points), place)

    def _local(self, name: str, loops: list[For]) -> Read:
        assert self._shape.init
        shape = tuple(int(loop.stop.value) for loop in loops if isinstance(loop.stop, Const))
        name = self._buffer_names.fresh(f"{self._nest.tensor}_{name}")
        self.locals.append(Buffer(name, self._shape.init.target.type, shape, "local"))
        return self.locals[-1][(loop.var for loop in loops)]

    def nest(self) -> Nest:
        box: list[For] = []
        for loop in self._shape.box:
            box.append(replace(loop, step=self._sizes.get(loop.name, 1)))
            box += self._phases if loop.name == self._tile.row else []
        body = self._lanes_along_depth() if self._tile.depth else self._lanes_along_columns()
        grain = tuple(self._sizes.get(axis.name, 1) for axis in self._nest.axes)
        return replace(self._nest, body=wrap(box, *body), grain=grain, tile=grain)

    def _accumulate(
        self, total: Read, loops: list[For], reduction: list[For], shift: dict[str, Node]
    ) -> Block:
        init, update = self._shape.init, self._shape.update
        assert init
        assert update
        term = substitute(self._at_point(self._shape.term), shift)
        step = Store(total, update.value.with_children((total, term)), origin=update.origin)
        return *wrap(loops, Store(total, init.value, origin=init.origin)), *wrap(
            [*reduction, *loops], step
        )

    def _write(self, total: Node) -> Store:
        store = self._shape.store
        assert self._shape.init
        target = self._at_point(store.target)
        assert isinstance(target, Read)
        value = substitute(self._at_point(store.value), {self._shape.init.target.name: total})
        return replace(store, target=target, value=value)

    def _lanes_along_columns(self) -> Block:
        total, inner = self._local("acc", self._inner), self._inner
        body = self._accumulate(total, inner, list(self._shape.reduction), {})
        if self._model.stride(self._shape.store.target, self._tile.column) == 1:
            return *body, *wrap(inner, self._write(total))
        # The lanes are not neighbours in the output, so they go there one by one, by way of memory.
        staged, plain = (
            self._local("tile", inner),
            [replace(loop, role="") for loop in reversed(inner)],
        )
        return *body, *wrap(inner, Store(staged, total)), *wrap(plain, self._write(staged))

    def _lanes_along_depth(self) -> Block:
        *outer, depth = self._shape.reduction
        init, update, lanes = self._shape.init, self._shape.update, self._model.lanes
        assert init
        assert update
        lane = self._new_loop(depth, "_in", lanes, "lanes")
        total = self._local("acc", [*self._inner, lane])
        rest = self._model.extents[depth.name] % lanes
        split = Linear.of(depth.stop - rest).node()
        vectors = replace(depth, stop=split, step=lanes, role="")
        body = self._accumulate(
            total, [*self._inner, lane], [*outer, vectors], {depth.name: depth.var + lane.var}
        )

        def adding(term: Node) -> Assign:
            return replace(update, value=update.value.with_children((init.target, term)))

        finish = (init, *wrap([lane], adding(total)))
        if rest:
            finish += wrap(
                [*outer, replace(depth, start=split, role="")],
                adding(self._at_point(self._shape.term)),
            )
        result: Var = init.target
        return *body, *wrap(self._inner, *finish, self._write(result))
