# The more accurate model: the same head on DINOv2-B.
_BASE_: dinov2_small.yaml
MODEL:
  WEIGHTS: mask2camouflage://dinov2_base
  TRUNK:
    NAME: vit_base_patch14_dinov2.lvd142m
INPUT:
  SQUARE_SIZE: 560
  VARIANTS: 2 # Each costs 7.6 GB of cache, and a pass through the trunk.
SOLVER:
  MAX_ITER: 2600 # x 4 / 1,286 photos = 8 epochs
TEST:
  PRECISION: auto
