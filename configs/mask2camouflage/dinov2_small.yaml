# The default model: FAM, GCA and GSA as a light head on DINOv2-S, with adapters in every block.
# This is the full recipe, for a GPU; dinov2_small_finetune.yaml is for a CPU and your own photos.
# Training starts from the shipped weights; add MODEL.WEIGHTS "" to start from the trunk alone.
_BASE_: R50.yaml
MODEL:
  WEIGHTS: mask2camouflage://dinov2_small
  TRUNK:
    NAME: vit_small_patch14_dinov2.lvd142m
    BLOCKS: [6, 9, 12]
    TUNED_BLOCKS: 12
    DROP_PATH: 0.1
  VIEWS:
    LARGE: false # It would cost four times the 1.0x view.
    FUSION: fam_paper
    DROPOUT: 0.1
    WIDTH: 128
  MASK2CAMOUFLAGE:
    PIXEL_DECODER: light
    WIDTH: 128
    HEADS: 4
    DECODER_LAYERS: 3
    DECODER_MLP_WIDTH: 256
    MASK_WEIGHT: 2.0
    DICE_WEIGHT: 1.0
    CLASS_WEIGHT: 2.0
    POINTS: 0
DATASETS:
  TRAIN: [camo_train, cod10k_train]
  TEST: [nc4k_test]
DATALOADER:
  EMPTY_SHARE: 0.06 # With ground cut from the other photos, 14% of samples are empty.
  NUM_WORKERS: 6 # At about 100 samples a second each, enough for an H100.
INPUT:
  SQUARE_SIZE: 448
  MIN_SIZE_TEST: 0
  TRAIN_SIZE: 448
  AUGMENTATION: composed
  CLOSE_UPS: true
SOLVER:
  RECIPE: dinov2_small
  OPTIMIZER: muon
  IMS_PER_BATCH: 32
  PHOTOS_PER_CPU_PASS: 8
  BASE_LR: 0.002
  TRUNK_LR_FACTOR: 0.15 # The adapters learn at 3e-4, by AdamW.
  WEIGHT_DECAY_BIAS: 0.0
  MAX_GRADIENT_NORM: 5.0
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 50
  ACTIVATION_CHECKPOINTING: none
  MAX_ITER: 4090 # x 32 x 94% / 1,533 photos with objects = 80 epochs
  CHECKPOINT_PERIOD: 200
TEST:
  EVAL_PERIOD: 0
  EXPECTED_IOU_SCORES: true
  DROP_DUPLICATES: true
  SPLIT_DISTANT_PARTS: true
  SECOND_LOOK: 0.4
  CLOSER_LOOKS: true
  PRECISION: int8
  DETECTIONS_PER_IMAGE: 100
SEED: 0
