# The budget under which docs/model_zoo.md compares dinov2_small's parts.
_BASE_: ../dinov2_small.yaml
MODEL:
  WEIGHTS: ""
  TRUNK:
    TUNED_BLOCKS: 0
  VIEWS:
    DROPOUT: 0.0
DATASETS:
  HOLDOUT: 0.1
  TEST: []
SOLVER:
  MAX_ITER: 600 # x 4 / 1,152 photos = 2 epochs
TEST:
  SECOND_LOOK: 0.0
  CLOSER_LOOKS: false
  SPLIT_DISTANT_PARTS: false
