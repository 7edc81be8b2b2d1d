# The budget under which docs/model_zoo.md compares dinov2_small's parts: its head on a trunk
# without adapters, for a CPU. It stands alone, so that those figures outlast changes of recipe.
_BASE_: ../R50.yaml
MODEL:
  TRUNK:
    NAME: vit_small_patch14_dinov2.lvd142m
    BLOCKS: [6, 9, 12]
  VIEWS:
    LARGE: false # It would cost four times the 1.0x view.
    FUSION: fam_paper
    WIDTH: 128
  MASK2CAMOUFLAGE:
    PIXEL_DECODER: light
    WIDTH: 128
    HEADS: 4
    DECODER_LAYERS: 3
    DECODER_MLP_WIDTH: 256
    MASK_WEIGHT: 2.0
    DICE_WEIGHT: 1.0
    CLASS_WEIGHT: 0.5
    POINTS: 0
DATASETS:
  TRAIN: [camo_train, cod10k_train]
  TEST: []
  HOLDOUT: 0.1
DATALOADER:
  FEATURE_CACHE: auto
  NUM_WORKERS: 0
INPUT:
  SQUARE_SIZE: 448
  MIN_SIZE_TEST: 0
  TRAIN_SIZE: 448
  AUGMENTATION: scenes
  VARIANTS: 4
SOLVER:
  OPTIMIZER: muon
  IMS_PER_BATCH: 4
  BASE_LR: 0.002
  TRUNK_LR_FACTOR: 0.25
  MAX_GRADIENT_NORM: 5.0
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 50
  ACTIVATION_CHECKPOINTING: none
  MAX_ITER: 600 # x 4 / 1,152 photos = 2 epochs
  CHECKPOINT_PERIOD: 200
TEST:
  EVAL_PERIOD: 0
  EXPECTED_IOU_SCORES: true
  DROP_DUPLICATES: true
SEED: 0
