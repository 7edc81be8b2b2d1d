# The most accurate model: the same head on DINOv2-L.
_BASE_: dinov2_base.yaml
MODEL:
  WEIGHTS: mask2camouflage://dinov2_large
  TRUNK:
    NAME: vit_large_patch14_dinov2.lvd142m
    BLOCKS: [12, 18, 24]
    TUNED_BLOCKS: 24
    ADAPTER_RANK: 8
    DROP_PATH: 0.2
SOLVER:
  RECIPE: dinov2_large
  PHOTOS_PER_CPU_PASS: 4
  MAX_ITER: 1561 # 31 epochs
TEST:
  PRECISION: auto # 8 bits have not been scored for this trunk.
