# Adapts the shipped model to your own photos and classes, in minutes on a CPU: give --train-data.
_BASE_: dinov2_small.yaml
MODEL:
  TRUNK:
    TUNED_BLOCKS: 0 # The shipped adapters stay as they are, so the trunk's features can be cached.
    DROP_PATH: 0.0
  MASK2CAMOUFLAGE:
    CLASS_READER: true
DATASETS:
  TRAIN: []
  TEST: []
DATALOADER:
  EMPTY_SHARE: 0.3
  FEATURE_CACHE: auto
  NUM_WORKERS: 0
INPUT:
  VARIANTS: 4
SOLVER:
  RECIPE: dinov2_small_finetune
  IMS_PER_BATCH: 4
  PHOTOS_PER_CPU_PASS: 0
  BASE_LR: 0.0005
  FREEZE_NORMS_AFTER: 1000 # Batches of 4 would only blur the statistics of the shipped model.
  WARMUP_ITERS: 10
  MAX_ITER: 150 # x 4 = 600 pictures. For over 150 photos, raise it to about their number.
  CHECKPOINT_PERIOD: 50
