"""What became of a run's requests."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vocable.bench.listener import Heard

Figures = dict[str, Any]

_MAX_REASONS = 5


@dataclass
class Tally:
    """Only `failures` counts the requests that failed: they add no audio and no latency."""

    heard: list[Heard] = field(default_factory=list)
    totals_s: list[float] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    lags_s: list[float] = field(default_factory=list)  # how late the client itself sent each
    elapsed_s: float = 0.0

    @property
    def audio_s(self) -> float:
        return sum(one.duration_s for one in self.heard)

    @property
    def num_dry(self) -> int:
        return sum(one.ran_dry for one in self.heard)

    def first_audio_ms(self, percentile: int) -> float | None:
        return _ms([one.first_audio_s for one in self.heard], percentile)

    def figures(self) -> Figures:
        return {
            "requests": len(self.heard) + self.failures.total(),
            "failures": self.failures.total(),
            "dry": self.num_dry,
            "audio_s": round(self.audio_s, 2),
            "elapsed_s": round(self.elapsed_s, 2),
            "x": round(self.audio_s / self.elapsed_s, 2),
            **{f"first_audio_p{p}_ms": self.first_audio_ms(p) for p in (50, 90, 99)},
            **{f"total_p{p}_ms": _ms(self.totals_s, p) for p in (50, 90, 99)},
            "client_lag_p99_ms": _ms(self.lags_s, 99),
            "reasons": dict(self.failures.most_common(_MAX_REASONS)),
        }


def _ms(times_s: Sequence[float], percentile: int) -> float | None:
    return round(1000 * float(np.percentile(times_s, percentile)), 1) if times_s else None
