"""Makes the sample `model-log` again: `python -m benchmarks.mutation.sample`."""

import lzma
from dataclasses import replace

from benchmarks.mutation import logs
from benchmarks.mutation.models import MODELS
from kerneldbg import samples

if __name__ == "__main__":
    # The lowering of its dispatches would only make the sample slower to check.
    dumps = logs.dumps_of(replace(MODELS[0], flags=("--compile-to=stream",)).log())
    log = logs.planted(dumps, "op", logs.phases_of(dumps)["regions"].start)
    samples.locate("model-log").write_bytes(lzma.compress(log.encode()))
