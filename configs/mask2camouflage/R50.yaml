# The network and the recipe of the authors' released code, which differs from their paper.
_BASE_: ../Base.yaml
MODEL:
  META_ARCHITECTURE: Mask2Camouflage
  SEM_SEG_HEAD:
    NAME: Mask2CamouflageHead
  TRUNK:
    NAME: resnet50.tv_in1k
DATASETS:
  TRAIN: [cod10k_train]
  TEST: [cod10k_test, nc4k_test]
INPUT:
  TRAIN_SIZE: 550
  # Together: the longest side becomes 550.
  MIN_SIZE_TEST: 550
  MAX_SIZE_TEST: 550
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.0001
  WEIGHT_DECAY: 0.05
  MAX_GRADIENT_NORM: 0.01
  ACTIVATION_CHECKPOINTING: auto
  MAX_ITER: 100000 # x 4 / 3,040 photos = 132 epochs
  STEPS: [70000, 90000]
  WARMUP_ITERS: 0
  CHECKPOINT_PERIOD: 1000
TEST:
  EVAL_PERIOD: 10000
