"""Telling animals apart by the gaps between them, in truth and in predictions alike."""

import cv2
import numpy as np

LEAST_SECOND, SPECK = 0.2, 0.03  # Shares of the largest part's area.


def split_distant_parts(mask: np.ndarray, gap: float = 0.24) -> list[np.ndarray]:
    """Read large, well separated parts of a binary mask as several animals.

    Touching animals stay one, and so does one animal behind twigs: parts must be `gap` times the
    root of the mask's area apart, and the second at least `LEAST_SECOND` of the first.
    """
    inside = mask > mask.max() / 2
    # Most masks are one piece and some specks, which is much quicker to see.
    pieces = cv2.connectedComponentsWithStats(inside.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    if pieces.sum() <= (1 + LEAST_SECOND) * pieces.max(initial=0):
        return [mask]
    distance = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)
    grown = distance <= gap / 2 * inside.sum() ** 0.5
    count, parts = cv2.connectedComponents(grown.view(np.uint8))
    areas = np.bincount(parts[inside], minlength=count)
    if (areas > LEAST_SECOND * areas.max()).sum() < 2:
        return [mask]
    return [mask * (parts == part) for part in np.flatnonzero(areas > SPECK * areas.max())]
