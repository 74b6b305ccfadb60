"""Tags, which say to which of a model's nets a layer belongs."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ContextDecorator
from contextvars import ContextVar

__all__ = ["Tags", "current_tags"]

_current: ContextVar[tuple[str, ...]] = ContextVar("tags", default=())


def current_tags() -> tuple[str, ...]:
    """Those of all enclosing `with Tags(...)` blocks."""
    return _current.get()


class Tags(ContextDecorator):
    """Gives any strings as tags to the layers that are made in a `with` block or a function."""

    EXCLUDE_FROM_TRAIN = "exclude_from_train"
    EXCLUDE_FROM_EVAL = "exclude_from_eval"
    EXCLUDE_FROM_PREDICTION = "exclude_from_prediction"
    TRAIN_ONLY = (EXCLUDE_FROM_EVAL, EXCLUDE_FROM_PREDICTION)
    EVAL_ONLY = (EXCLUDE_FROM_TRAIN, EXCLUDE_FROM_PREDICTION)
    PREDICTION_ONLY = (EXCLUDE_FROM_TRAIN, EXCLUDE_FROM_EVAL)

    def __init__(self, tags: str | Iterable[str]) -> None:
        self.tags = [tags] if isinstance(tags, str) else list(tags)

    def __enter__(self) -> Tags:
        _current.set((*_current.get(), *self.tags))
        return self

    def __exit__(self, *exception: object) -> None:
        tags = _current.get()
        _current.set(tags[: len(tags) - len(self.tags)])
