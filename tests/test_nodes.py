import threading
from concurrent.futures import ThreadPoolExecutor

from kerneldbg.ir.nodes import Node, Read
from kerneldbg.ir.numbers import INDEX


def test_threads_that_walk_trees_do_not_wait_for_each_other():
    both_inside = threading.Barrier(2, timeout=20)

    class Leaf(Node):
        @property
        def lanes(self):
            both_inside.wait()
            return 4

    # Each meets the two kinds of node in the other's order.
    trees = [Read(INDEX, "A", (Leaf(INDEX),)) + 1, Read(INDEX, "A", (Leaf(INDEX) + 1,))]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda tree: tree.lanes, trees)) == [4, 4]
