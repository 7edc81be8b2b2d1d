# dinov2_base on the papers' data, for a GPU. Not yet run: its settings are a starting point.
_BASE_: dinov2_base.yaml
MODEL:
  WEIGHTS: ""
  TRUNK:
    TUNED_BLOCKS: 6
DATASETS:
  TRAIN: [cod10k_train]
  TEST: [cod10k_test, nc4k_test]
DATALOADER:
  FEATURE_CACHE: "" # A GPU can afford a new augmentation every time.
  NUM_WORKERS: 8
INPUT:
  VARIANTS: 0
SOLVER:
  IMS_PER_BATCH: 16
  WARMUP_ITERS: 200
  MAX_ITER: 9500 # x 16 / 3,040 photos = 50 epochs
  CHECKPOINT_PERIOD: 1000
