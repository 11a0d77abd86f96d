"""What the benchmarks share: their options, their clock and their tables."""

import argparse
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "docs" / "results"


def options(description, tables, **numbers):
    """Parse the command line. `numbers` are further integer options, with their defaults."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)} (default: all)")
    parser.add_argument("--save", action="store_true", help="rewrite the manual's tables")
    parser.add_argument(
        "--shared",
        type=Path,
        default=ROOT.parent / "shared",
        help="the folder with data/, which is not part of the project",
    )
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"unknown tables: {sorted(unknown)}")
    return arguments


def run(description, tables, **numbers):
    """Print the tables that the command line asks for. Each is a function that yields rows."""
    by_name = {table.__name__: table for table in tables}
    arguments = options(description, by_name, **numbers)
    for name in arguments.tables or by_name:
        print(f"\n{name}\n")
        lines = []
        for line in markdown(by_name[name](arguments)):
            print(line, flush=True)
            lines.append(line)
        if arguments.save:
            (RESULTS / f"{name}.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def markdown(rows):
    """Yield the lines of a table, whose rows are dicts."""
    for number, row in enumerate(rows):
        if number == 0:
            yield from (_line(row), _line(["---"] * len(row)))
        yield _line(row.values())


def _line(cells):
    return "| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |"


def seconds(*calls, budget=4.0, least=3):
    """Return each call's median time. They take turns, so that noise falls on all alike."""
    times, start = [], time.perf_counter()
    while len(times) < least or time.perf_counter() - start < budget:
        times.append([])
        for call in calls:
            before = time.perf_counter()
            call()
            times[-1].append(time.perf_counter() - before)
    return np.median(times, axis=0).tolist()


def duration(value):
    return f"{value:.3g}\u00a0s" if value >= 1 else f"{1000 * value:.3g}\u00a0ms"
