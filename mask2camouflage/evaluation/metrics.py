"""The scores' names, and how papers print them. The command line reads this without NumPy."""

BINARY = ("S", "wF", "MAE", "adpE", "meanE", "maxE", "adpF", "meanF", "maxF")
F_MEASURES = ("wF", "adpF", "meanF", "maxF")  # Without an object they are 0, whatever the map.
MASK_AP = ("AP", "AP50", "AP75", "APs", "APm", "APl")
COUNTING = ("right_count", "nothing_found", "false_alarms")
METRICS = MASK_AP + BINARY + COUNTING

LOWER_IS_BETTER = frozenset({"MAE", "nothing_found", "false_alarms"})


def printed(metric: str, value: float, sign: str = "-") -> str:
    """The binary metrics are from 0 to 1, and the others from 0 to 100."""
    return f"{value:{sign}z.{3 if metric in BINARY else 1}f}"


def label(metric: str) -> str:
    return metric.replace("_", " ")
