"""From deep, float and thermal pixel values to the 8 bits that a viewer would show."""

import numpy as np

# What white commonly is: in floats, and in 8, 10, 12, 14, 16, 24, 31 and 32 bits.
FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535, 2**24, 2**31, 2**32)
NARROW = 1 / 8  # Values within this share of their scale are readings, such as temperatures.
NO_DATA = -9999  # Mapping software marks gaps with this, or with the lowest float.
_RARE = 0.5  # The percentage at each end in which dead and hot pixels may lie.
_SAMPLES = 1_000_000


def full_scale(top: float) -> float:
    """The value of white in a picture whose highest value is `top`."""
    # Resampling and sharpening overshoot a little.
    return next((scale for scale in FULL_SCALES if top <= 1.02 * scale), top)


def viewable(values: np.ndarray) -> np.ndarray:
    """By the bit depth that the values use, as 8-bit ones would look. Readings are stretched."""
    black, white = _shown_range(values)
    with np.errstate(over="ignore"):
        levels = (values.astype(np.float32) - black) * (255 / (white - black))
    return np.asarray(np.rint(np.nan_to_num(levels, copy=False).clip(0, 255)), np.uint8)


def _shown_range(values: np.ndarray) -> tuple[float, float]:
    step = max(1, int((values.size / _SAMPLES) ** 0.5))
    sample = values[::step, ::step].astype(float)
    sample = sample[np.isfinite(sample) & (sample > NO_DATA)]
    if not sample.size:
        return 0, 1
    if values.dtype.kind != "f" and not (sample % 257).any():  # Widened from 8 bits.
        return 0, max(65535, float(sample.max()))
    low, high = np.percentile(sample, (_RARE, 100 - _RARE))
    if spread := high - low:
        sample = sample[(sample >= low - spread) & (sample <= high + spread)]
    low, high = float(sample.min()), float(sample.max())
    scale = full_scale(high)
    if low == high or (low >= -0.02 * scale and high - low > NARROW * scale):
        return 0, scale
    return low, high
