# Adapts the shipped model to your own photos and classes: give --train-data.
_BASE_: dinov2_small.yaml
DATASETS:
  TRAIN: []
  TEST: []
SOLVER:
  BASE_LR: 0.0005
  WARMUP_ITERS: 20
  MAX_ITER: 500 # x 4 = 2,000 pictures. For over 300 photos, raise it to about twice their number.
