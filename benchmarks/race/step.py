"""What a contender makes of a workload."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Step:
    """A contender's module has a function for each kind of workload that it can run.

    The function takes the inputs and the workload's options, and returns one of these.
    """

    forward: Callable[[], Any]
    backward: Callable[[], Any] | None = None
    # The arrays that were computed. By default, the lists that the two above return.
    results: Callable[[], Sequence[Any]] | None = None

    def compute(self) -> list[Any]:
        returned: list[Any] = [self.forward(), self.backward() if self.backward else []]
        return list(self.results()) if self.results else [*returned[0], *returned[1]]
