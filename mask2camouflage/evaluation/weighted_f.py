"""The weighted F-measure (Margolin et al., CVPR 2014), worked out near the object only."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

EPS = np.spacing(1)  # MATLAB's eps, which the field's formulas add to their denominators.

_BLUR_RADIUS = 3
_BLUR = cv2.getGaussianKernel(2 * _BLUR_RADIUS + 1, 5)
# A false pixel counts twice, less a discount that halves every so many pixels from the object.
_HALVING = 5
_DISCOUNT_REACH = 30 * _HALVING  # Further out, the discount is under a billionth.
# By squared distance. At 0 lies the object itself.
_DISCOUNTS = np.append(0, 0.5 ** (np.sqrt(np.arange(1, _DISCOUNT_REACH**2 + 1)) / _HALVING))


def _around(truth: np.ndarray, margin: int) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(truth.view(np.uint8))
    return (
        slice(max(0, top - margin), top + height + margin),
        slice(max(0, left - margin), left + width + margin),
    )


class WeightedF:
    """Against one boolean truth that shows an object."""

    def __init__(self, truth: np.ndarray) -> None:
        self.near, self.wide = _around(truth, _BLUR_RADIUS), _around(truth, _DISCOUNT_REACH)
        self.inside = truth[self.near]
        # OpenCV's transform is faster, but only SciPy's picks among equally near pixels as
        # PySODMetrics does.
        rows, columns = distance_transform_edt(
            ~self.inside, return_distances=False, return_indices=True
        )
        self.nearest = rows * self.inside.shape[1] + columns
        outside = (~truth[self.wide]).view(np.uint8)
        distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        # Its last bit varies from call to call, but a squared distance is a whole number.
        squared = np.rint(np.minimum(distance, _DISCOUNT_REACH) ** 2).astype(np.intp)
        self.discount = _DISCOUNTS.take(squared)

    def __call__(self, foreground: np.ndarray, sum_outside: float) -> float:
        """`foreground` is in [0, 1], and `sum_outside` its sum over the true background."""
        error = (1 - foreground[self.near]).take(self.nearest)
        blurred = cv2.sepFilter2D(error, -1, _BLUR, _BLUR, borderType=cv2.BORDER_CONSTANT)
        missed = np.minimum(error, blurred)[self.inside]
        true = missed.size - missed.sum()
        false = 2 * sum_outside - np.einsum("ij,ij", foreground[self.wide], self.discount)
        recall, precision = true / missed.size, true / (true + false + EPS)
        return float(2 * recall * precision / (recall + precision + EPS))
