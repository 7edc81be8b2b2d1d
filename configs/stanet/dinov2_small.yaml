# STANet on dinov2_small's trunk and adapters, both frozen, so that it trains on a CPU from cached
# features. Training starts from the shipped weights. They started from the adapted trunk alone:
# for that, add MODEL.WEIGHTS mask2camouflage://dinov2_small.
_BASE_: ../Base.yaml
MODEL:
  META_ARCHITECTURE: STANet
  WEIGHTS: mask2camouflage://stanet/dinov2_small
  SEM_SEG_HEAD:
    NAME: STANetHead
  TRUNK:
    NAME: vit_small_patch14_dinov2.lvd142m
    BLOCKS: [6, 9, 12]
  PYRAMID:
    CHANNELS: [16, 32, 32, 32]
  VIEWS:
    FUSION: sfa
    WIDTH: 32
    FEED_LARGE: true
    DROPOUT: 0.2
  STANET:
    CAPSULE_TYPES: 8
    PIXELS: true
DATASETS:
  TRAIN: [camo_train, cod10k_train]
  TEST: [nc4k_test, cod10k_test, camo_test]
DATALOADER:
  EMPTY_SHARE: 0.3
  FEATURE_CACHE: auto
  NUM_WORKERS: 0
INPUT:
  SQUARE_SIZE: 336 # Views of 504, 336 and 168 pixels.
  MIN_SIZE_TEST: 0
  TRAIN_SIZE: 336
  AUGMENTATION: composed
  CLOSE_UPS: true
  VARIANTS: 1 # Each takes a pass of the trunk and 4.7 MB a photo.
SOLVER:
  OPTIMIZER: muon
  IMS_PER_BATCH: 4
  BASE_LR: 0.003
  WEIGHT_DECAY: 0.05
  MAX_GRADIENT_NORM: 5.0
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 30
  FREEZE_NORMS_AFTER: 1000 # So that the last steps learn under prediction's statistics.
  MAX_ITER: 1200 # x 4 / 1,395 photos = 3.4 epochs
  CHECKPOINT_PERIOD: 100
TEST:
  EXPECTED_IOU_SCORES: true
  DROP_DUPLICATES: true
  SPLIT_DISTANT_PARTS: true
  SECOND_LOOK: 0.4
  PRECISION: auto
  DETECTIONS_PER_IMAGE: 100
SEED: 0
