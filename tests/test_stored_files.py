"""What users stored with any release opens whole. The files in `stored/` are never edited."""

import json
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored"
STAGES = {
    "version-1.kd": [["plain", "backwards"]],
    "version-1.jsonl": 4 * [["kernel", "compiled", "recorded"]],
}


@pytest.mark.parametrize("path", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_file_of_each_version_opens_and_passes(cli, path):
    result = cli("check", path, "--json")
    assert result.exit_code == 0, result.output
    traces = json.loads(result.stdout)["traces"]
    assert [[stage["name"] for stage in each["stages"]] for each in traces] == STAGES[path.name]
