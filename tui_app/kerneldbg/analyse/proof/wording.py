"""A set of integers in words."""

LONGEST_PERIOD, MOST_RUNS, MOST_LISTED = 16, 3, 4


def in_words(name: str, values: list[int]) -> str:
    """As in `m in 1..127 where m % 4 != 0`, or nothing if it cannot be short. They are sorted."""
    if len(values) <= MOST_LISTED and values[-1] - values[0] >= len(values):
        return f"{name} in {{{', '.join(map(str, values))}}}"
    for period in range(1, LONGEST_PERIOD + 1):
        runs = [[values[0]]]
        for value in values[1:]:
            if value - runs[-1][-1] > period:
                runs.append([])
            runs[-1].append(value)
        if len(runs) <= MOST_RUNS and all(phrases := [_run(name, run, period) for run in runs]):
            return ", or ".join(phrases)
    return ""


def _run(name: str, values: list[int], period: int) -> str:
    low, high = values[0], values[-1]
    residues = sorted({value % period for value in values})
    if len(values) == high - low + 1:
        return f"{name} = {low}" if low == high else f"{name} in {low}..{high}"
    if values != [value for value in range(low, high + 1) if value % period in residues]:
        return ""
    others = sorted(set(range(period)) - set(residues))
    if len(residues) == 1:
        test = f"== {residues[0]}"
    elif len(others) == 1:
        test = f"!= {others[0]}"
    else:
        test = f"in {{{', '.join(map(str, residues))}}}"
    return f"{name} in {low}..{high} where {name} % {period} {test}"
