"""A log of a training's progress, as in caffe2.python.experiment_util."""

from __future__ import annotations

import abc
import logging
import platform
import time
from collections.abc import Mapping, Sequence
from typing import Any

__all__ = ["ExternalLogger", "ModelTrainerLog"]


class ExternalLogger(abc.ABC):
    """Another place for the log to go."""

    @abc.abstractmethod
    def set_runtime_args(self, runtime_args: dict[str, Any]) -> None:
        """Gets the program's arguments, with "experiment_id" and "hostname"."""

    @abc.abstractmethod
    def log(self, log_dict: dict[str, Any]) -> None:
        """Gets each row."""


class ModelTrainerLog:
    """Writes comma-separated rows to a file in the current folder, named `expname`_TIME.log."""

    def __init__(
        self,
        expname: str,
        runtime_args: Any,
        external_loggers: Sequence[ExternalLogger] | None = None,
    ) -> None:
        self.experiment_id = f"{expname}_{time.strftime('%Y%m%d_%H%M%S')}"
        self.filename = f"{self.experiment_id}.log"
        self.external_loggers = list(external_loggers or ())
        self._start = self._last = time.perf_counter()
        self._inputs = 0
        self._has_header = False
        self.logstr(f"# {runtime_args}")
        for logger in self.external_loggers:
            given = runtime_args if isinstance(runtime_args, dict) else vars(runtime_args)
            origin = {"experiment_id": self.experiment_id, "hostname": platform.node()}
            logger.set_runtime_args(given | origin)

    def logstr(self, line: str) -> None:
        with open(self.filename, "a") as file:
            print(line, file=file)
        logging.getLogger("experiment_logger").info(line)

    def log(self, input_count: int, batch_count: int, additional_values: Mapping[str, Any]) -> None:
        """The counts are from the start of the training."""
        now = time.perf_counter()
        seconds, inputs = now - self._last, input_count - self._inputs
        self._last, self._inputs = now, input_count
        row = {
            "time_spent": seconds,
            "cumulative_time_spent": now - self._start,
            "input_count": inputs,
            "cumulative_input_count": input_count,
            "cumulative_batch_count": batch_count,
            "inputs_per_sec": inputs / seconds if seconds else 0.0,
            **{key: additional_values[key] for key in sorted(additional_values)},
        }
        if not self._has_header:
            self.logstr(",".join(row))
            self._has_header = True
        self.logstr(",".join(map(str, row.values())))
        for logger in self.external_loggers:
            try:
                logger.log(row)
            except Exception:  # The training matters more than its log.
                logging.getLogger("doppio").exception("an external logger failed")
