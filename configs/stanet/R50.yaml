# The paper's recipe, completed from ZoomNet's. docs/stanet.md lists our own choices.
_BASE_: ../Base.yaml
MODEL:
  META_ARCHITECTURE: STANet
  SEM_SEG_HEAD:
    NAME: STANetHead
  TRUNK:
    NAME: resnet50.tv_in1k
    FIRST_STRIDE: 2
    FROZEN_NORMS: false
    FROZEN_STEM: true
  VIEWS:
    FUSION: sfa
    WIDTH: 64
    FEED_LARGE: true
DATASETS:
  TRAIN: [cod10k_train, camo_train]
  TEST: [cod10k_test, nc4k_test]
INPUT:
  SQUARE_SIZE: 512
  MIN_SIZE_TEST: 0
  TRAIN_SIZE: 512
  AUGMENTATION: rotation
SOLVER:
  OPTIMIZER: sgd
  IMS_PER_BATCH: 12
  BASE_LR: 0.05
  MOMENTUM: 0.9
  WEIGHT_DECAY: 0.0005
  WEIGHT_DECAY_NORM: 0.0005
  LR_SCHEDULER_NAME: Triangle
  WARMUP_ITERS: 0
  MAX_ITER: 13440 # 40 epochs x (4,040 photos // 12)
  CHECKPOINT_PERIOD: 500
