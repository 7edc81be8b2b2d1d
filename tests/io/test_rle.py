"""Run lengths, against pycocotools' own."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from mask2camouflage.io import rle

MARGINS = st.tuples(st.sampled_from([0, 0, 3]), st.sampled_from([0, 0, 2]))


@settings(max_examples=200)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, min_side=0)), MARGINS, MARGINS)
def test_a_part_is_encoded_as_the_whole_mask(part, rows, columns):
    whole = np.pad(part, (rows, columns))
    if whole.size:
        expected = coco_mask.encode(np.asfortranarray(whole, np.uint8))["counts"].decode()
        assert rle.encode_part(part, columns[0], rows[0], *whole.shape)["counts"] == expected
