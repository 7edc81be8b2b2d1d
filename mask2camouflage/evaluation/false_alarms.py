"""How often a model finds something where there is nothing."""

from collections.abc import Sequence

from ..config.zoo import DEFAULT_THRESHOLD


def false_alarm_rate(scores: Sequence[Sequence[float]]) -> float:
    """From the scores found on each object-free photo, the percentage that would show a find."""
    alarms = [max(found, default=0) >= DEFAULT_THRESHOLD for found in scores]
    return 100 * sum(alarms) / len(alarms)
