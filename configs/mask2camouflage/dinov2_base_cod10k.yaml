# dinov2_base's recipe on the papers' data, for a GPU. Not yet run.
_BASE_: dinov2_base.yaml
MODEL:
  WEIGHTS: ""
DATASETS:
  TRAIN: [cod10k_train]
  TEST: [cod10k_test, nc4k_test]
SOLVER:
  RECIPE: dinov2_base_cod10k
  MAX_ITER: 4750 # x 32 / 3,040 photos = 50 epochs
