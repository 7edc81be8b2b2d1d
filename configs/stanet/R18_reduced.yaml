# All of STANet's modules, at a size that learns on one CPU core in about an hour.
_BASE_: R50.yaml
MODEL:
  TRUNK:
    NAME: resnet18.tv_in1k
    FIRST_STRIDE: 4
  VIEWS:
    WIDTH: 32
  STANET:
    CAPSULE_TYPES: 8
DATASETS:
  TEST: [nc4k_test, cod10k_test, camo_test]
DATALOADER:
  NUM_WORKERS: 0
INPUT:
  SQUARE_SIZE: 256
  TRAIN_SIZE: 256
SOLVER:
  OPTIMIZER: muon
  IMS_PER_BATCH: 8
  BASE_LR: 0.003
  TRUNK_LR_FACTOR: 0.15
  WEIGHT_DECAY: 0.05
  WEIGHT_DECAY_NORM: 0.0
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 50
  MAX_ITER: 1300 # x 8 / 1,286 photos = 8 epochs
  CHECKPOINT_PERIOD: 100
SEED: 0
