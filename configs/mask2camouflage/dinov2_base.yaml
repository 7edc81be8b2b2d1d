# The more accurate model: the same head on DINOv2-B.
_BASE_: dinov2_small.yaml
MODEL:
  WEIGHTS: mask2camouflage://dinov2_base
  TRUNK:
    NAME: vit_base_patch14_dinov2.lvd142m
    DROP_PATH: 0.15
INPUT:
  SQUARE_SIZE: 560
SOLVER:
  RECIPE: dinov2_base
  MAX_ITER: 2636 # 52 epochs
