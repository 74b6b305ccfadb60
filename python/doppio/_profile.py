"""Internal: defines doppio.Profile and doppio.Sampler."""

from __future__ import annotations

import html
import json
from typing import Any

from doppio import _native


class Profile:
    """Where a net's time goes. It prints as benchmark_net's report; a notebook shows its page."""

    def __init__(self, native: _native.Profile) -> None:
        self._native = native

    @classmethod
    def from_json(cls, text: str | bytes) -> Profile:
        return cls(_native.Profile.from_json(text.encode() if isinstance(text, str) else text))

    def compared_with(self, baseline: Profile, *, force: bool = False) -> Profile:
        """This profile, with a comparison against one that was taken at another time.

        Their shapes, precisions, thread counts and machines must be the same, unless `force`.
        """
        return Profile(self._native.compared_with(baseline._native, force))

    def is_slower(self, margin: float) -> bool | None:
        """Whether its comparison shows it slower by more than `margin`, such as 0.05.

        None if the runs were too noisy to tell.
        """
        return self._native.is_slower(margin)

    @property
    def keep_float32(self) -> list[str]:
        """What Predictor.compare_precision advises, or else what the net was run with."""
        fields = self.to_dict()
        return list(fields.get("precision_comparison", fields).get("keep_float32", []))

    def to_dict(self) -> dict[str, Any]:
        """The fields of the JSON."""
        fields: dict[str, Any] = json.loads(self.to_json())
        return fields

    def to_json(self) -> str:
        return self._native.json().decode()

    def to_csv(self) -> str:
        return self._native.csv().decode(errors="replace")

    def to_trace(self) -> str:
        return self._native.trace().decode()

    def to_html(self) -> str:
        return self._native.html().decode()

    def _repr_html_(self) -> str:
        """For notebooks. The sandbox keeps the page apart from the notebook and other profiles."""
        return (
            '<iframe title="doppio profile" sandbox="allow-scripts" '
            'style="width: 100%; height: 720px; border: 0" '
            f'srcdoc="{html.escape(self.to_html())}"></iframe>'
        )

    def __str__(self) -> str:
        return self._native.text().decode(errors="replace")


class Sampler:
    """Times one run in `every` of the net or Predictor that it observes."""

    def __init__(self, every: int) -> None:
        self._native = _native.Sampler(every)

    def profile(self, roofline: bool = False) -> Profile:
        """Covers the last 1000 timed runs. The first roofline briefly takes all threads."""
        return Profile(self._native.profile(roofline))
