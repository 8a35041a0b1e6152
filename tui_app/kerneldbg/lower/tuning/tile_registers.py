from dataclasses import dataclass, replace

from kerneldbg.ir.indexes import Linear
from kerneldbg.ir.loops import Assign, Block, For, Kernel, Nest, Store, bound_names
from kerneldbg.ir.names import Names
from kerneldbg.ir.nodes import Const, Node, Read, index, op, substitute, transform, variables
from kerneldbg.lower.base import TargetPass
from kerneldbg.lower.locals import Locals, map_with_locals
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
        return map_with_locals(kernel, self._tiled)

    def _tiled(self, nest: Nest, kernel: Kernel, local_buffers: Locals) -> Nest:
        shape = Perfect.of(nest)
        if not (shape and shape.update):
            return nest
        if not any(loop.role for loop in (*shape.box, *shape.reduction)):
            return nest
        model = Model(shape, nest, kernel, self.target)
        tile = model.best_size(tagged_axes(shape))
        if tile.row and self.rows:
            tile = replace(tile, rows=self.rows)
        if tile.column and self.columns:
            tile = replace(tile, columns=self.columns)
        return _Tiling(shape, nest, tile, model, local_buffers).nest()


class _Tiling:
    """A tile that overhangs the tensor masks what it reads and writes there."""

    def __init__(
        self, shape: Perfect, nest: Nest, tile: Tile, model: Model, local_buffers: Locals
    ) -> None:
        self._shape, self._nest, self._tile, self._model = shape, nest, tile, model
        assert shape.init
        assert shape.update
        self._init, self._update = shape.init, shape.update
        self._locals = local_buffers
        self._names = Names(bound_names(nest))
        self._sizes = dict(model.reach(tile))
        self._inner: list[For] = []
        self._phases: list[For] = []
        self._points: dict[str, Node] = {}
        self._limits: dict[str, Node] = {}
        for loop in shape.box:
            if loop.name == tile.row:
                self._split(loop, tile.rows, tile.spacing, "unrolled")
        for loop in shape.box:
            if loop.name == tile.column:
                role = "unrolled" if tile.depth else "lanes"
                self._split(loop, self._sizes[loop.name], 1, role)

    def _new_loop(self, like: For, suffix: str, count: int, role: str) -> For:
        name = self._names.fresh(like.name + suffix)
        return For(name, index(0), index(count), (), role=role, origin=like.origin)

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
            uses = variables(*each.indexes)
            return masked(each, (test for name, test in self._limits.items() if name in uses))

        return transform(substitute(node, self._points), place)

    def _local(self, name: str, loops: list[For]) -> Read:
        shape = tuple(int(loop.stop.value) for loop in loops if isinstance(loop.stop, Const))
        buffer = self._locals.new(f"{self._nest.tensor}_{name}", self._init.target.type, shape)
        return buffer[(loop.var for loop in loops)]

    def nest(self) -> Nest:
        box: list[For] = []
        for loop in self._shape.box:
            box.append(replace(loop, step=self._sizes.get(loop.name, 1)))
            if loop.name == self._tile.row:
                box += self._phases
        body = self._lanes_along_depth() if self._tile.depth else self._lanes_along_columns()
        grain = tuple(self._sizes.get(axis.name, 1) for axis in self._nest.axes)
        return replace(self._nest, body=wrap(box, *body), grain=grain, tile=grain)

    def _accumulate(
        self, total: Read, loops: list[For], reduction: list[For], shift: dict[str, Node]
    ) -> Block:
        init, update = self._init, self._update
        term = substitute(self._at_point(self._shape.term), shift)
        step = Store(total, update.value.with_children((total, term)), origin=update.origin)
        clear = Store(total, init.value, origin=init.origin)
        return *wrap(loops, clear), *wrap([*reduction, *loops], step)

    def _write(self, total: Node) -> Store:
        store = self._shape.store
        target = self._at_point(store.target)
        assert isinstance(target, Read)
        value = substitute(self._at_point(store.value), {self._init.target.name: total})
        return replace(store, target=target, value=value)

    def _lanes_along_columns(self) -> Block:
        inner = self._inner
        total = self._local("acc", inner)
        body = self._accumulate(total, inner, list(self._shape.reduction), {})
        store = self._shape.store
        in_place = store.value != self._init.target and store.value.type == total.type
        # An epilogue may be long, so it is not unrolled along the rows.
        rolled = [replace(loop, role="") if loop.role == "unrolled" else loop for loop in inner]

        def moved(place: Read) -> Block:
            """From the accumulators to `place`, where an epilogue then works on them."""
            finish = wrap(rolled, replace(self._write(place), target=place)) if in_place else ()
            return *wrap(inner, replace(store, target=place, value=total)), *finish

        write = self._write(total)
        if self._model.stride(store.target, self._tile.column) == 1:
            return *body, *(moved(write.target) if in_place else wrap(inner, write))
        # The lanes are not neighbours in the output, so they go there one by one, by way of memory.
        staged = self._local("tile", inner)
        plain = [replace(loop, role="") for loop in reversed(inner)]
        write = replace(write, value=staged) if in_place else self._write(staged)
        return *body, *moved(staged), *wrap(plain, write)

    def _lanes_along_depth(self) -> Block:
        *outer, depth = self._shape.reduction
        init, update = self._init, self._update
        lanes = self._model.lanes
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
        return *body, *wrap(self._inner, *finish, self._write(init.target))
