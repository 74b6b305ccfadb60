"""Markdown tables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def number(value: float) -> str:
    """With three significant digits, or as an integer if it has more."""
    return f"{value:.0f}" if value >= 999.5 else f"{value:#.3g}".rstrip(".")


def line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(number(c) if isinstance(c, float) else str(c) for c in cells) + " |"


def header(*titles: object) -> str:
    return line(titles) + "\n" + line(["---"] * len(titles))


def print_table(titles: Sequence[object], rows: Iterable[Iterable[object]]) -> None:
    """Prints each row as soon as it has been measured."""
    print(header(*titles))
    for row in rows:
        print(line(row), flush=True)
