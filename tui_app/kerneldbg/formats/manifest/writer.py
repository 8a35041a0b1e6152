"""Writes a case as a line of a manifest."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from kerneldbg.formats.manifest.reader import Entry


def line_of(entry: Entry, digests: Sequence[str], old_folder: Path, new_folder: Path) -> str:
    """The case keeps its fields. The name of its input file follows it to the new folder."""
    fields = {"kernel": entry.name, "sha256": None, **entry.fields}
    fields |= {"sha256": list(digests), "output_shape": entry.case.sorts[0].shape}
    if "input" in fields and not Path(name := entry.fields["input"]).is_absolute():
        fields["input"] = os.path.relpath((old_folder / name).resolve(), new_folder.resolve())
    return json.dumps(fields, separators=(",", ":")) + "\n"
