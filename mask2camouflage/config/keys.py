"""The config keys that this project adds to Detectron2's."""

from typing import Any

KEYS: dict[str, Any] = {
    "MODEL": {
        # Each class's COCO category id and name. Training takes them from the data.
        "CLASSES": [[1, "camouflaged"]],
        # Run the network through torch.compile.
        "COMPILE": False,
        "TRUNK": {
            # A timm model, or the name of a registered Detectron2 backbone.
            "NAME": "resnet50.tv_in1k",
            # Download the timm weights of that name, where MODEL.WEIGHTS would not replace them.
            "PRETRAINED": True,
            "FROZEN": False,
            "FROZEN_NORMS": True,
            "FROZEN_STEM": False,
            "FIRST_STRIDE": 4,
            "DROP_PATH": 0.0,
            # For DINOv2, which is always frozen: the blocks to read, counted from 1, and how many
            # of the last ones learn through low-rank adapters.
            "BLOCKS": [],
            "TUNED_BLOCKS": 0,
            "ADAPTER_RANK": 16,
        },
        "VIEWS": {
            # The 0.5x ("local") and the 1.5x ("global") view, beside the 1.0x one.
            "SMALL": True,
            "LARGE": True,
            # "fam" as released, "fam_paper" as Eq. 1 to 3, or STANet's "sfa".
            "FUSION": "fam",
            "WIDTH": 256,
            # Feed photos at 1.5 x INPUT.SQUARE_SIZE, so that the large view has real detail.
            "FEED_LARGE": False,
            # The share of the trunk's channels to drop in training, before the fusion.
            "DROPOUT": 0.0,
        },
        "MASK2CAMOUFLAGE": {
            # "deformable" as released, or "light" for frozen trunks.
            "PIXEL_DECODER": "deformable",
            # "portable", "triton", or Mask2Former's "compiled" extension.
            "DEFORMABLE_OP": "portable",
            "WIDTH": 256,
            "HEADS": 8,
            "ENCODER_LAYERS": 6,
            "ENCODER_DROPOUT": 0.1,
            "DECODER_LAYERS": 6,
            "DECODER_MLP_WIDTH": 2048,
            "QUERIES": 10,
            # GCA's background branch, and whether it shares the foreground's Q, K and V.
            "GCA": True,
            "SHARED_PROJECTIONS": False,
            # Where global-shift attention is used: "cross" as released, "self", or "none".
            "GSA": "cross",
            "CLASS_WEIGHT": 1.0,
            "MASK_WEIGHT": 20.0,
            "DICE_WEIGHT": 1.0,
            "NO_OBJECT_WEIGHT": 0.1,
            "FOCAL_LOSS": False,
            # Points a mask in the matcher and the loss; 0 for every pixel.
            "POINTS": 12544,
        },
        "STANET": {
            "TFA": True,
            "CFIU": True,
            "CAPSULE_TYPES": 16,
            "CAPSULE_NEIGHBOURHOOD": 3,
            "ROUTING_ITERATIONS": 2,
            "ROUTING_INVERSE_TEMPERATURE": 0.01,
        },
    },
    "INPUT": {
        # Stretch photos to this square at test time; 0 follows MIN_SIZE_TEST and MAX_SIZE_TEST.
        "SQUARE_SIZE": 0,
        "TRAIN_SIZE": 550,
        # Mask2Camouflage's "scale_jitter", STANet's "rotation", or "scenes" (docs/training.md).
        "AUGMENTATION": "scale_jitter",
        "SCALE_RANGE": [0.1, 2.0],
        # Draw from this many fixed augmentations of each photo; 0 for a new one every time.
        "VARIANTS": 0,
    },
    "DATASETS": {
        # The share of the training photos to keep aside and score as "holdout".
        "HOLDOUT": 0.0,
    },
    "DATALOADER": {
        # A folder for a frozen trunk's features, or "auto" for the user's cache folder.
        "FEATURE_CACHE": "",
    },
    "SOLVER": {
        # "adamw", "sgd" or "muon".
        "OPTIMIZER": "adamw",
        "TRUNK_LR_FACTOR": 0.1,
        # The limit on the whole model's gradient norm; 0 for none.
        "MAX_GRADIENT_NORM": 0.0,
        # Accumulate gradients over passes of this many photos a process; 0 for one pass.
        "PHOTOS_PER_PASS": 0,
        # Recompute activations in the backward pass: "none", "all", or the "layers" of the trunk
        # and the deformable encoder, which free the most memory for the time.
        "ACTIVATION_CHECKPOINTING": "none",
        "CHECKPOINTS_KEPT": 3,
        # Steps between pictures of predictions in TensorBoard; 0 for none.
        "PICTURE_PERIOD": 500,
    },
    "TEST": {
        # With the light decoder, weigh scores by a mask's expected IoU, not its mean probability.
        "EXPECTED_IOU_SCORES": False,
        # Drop repeats of an object even at threshold 0, which is what the evaluator sees.
        "DROP_DUPLICATES": False,
        # Return large, distant parts of one mask as separate instances.
        "SPLIT_DISTANT_PARTS": False,
        # Where all objects fit in a window of at most this share of the photo, predict again on
        # that window alone; 0 for never.
        "SECOND_LOOK": 0.0,
    },
}

# The keys of Detectron2's own that prediction reads.
DETECTRON2_KEYS: dict[str, Any] = {
    "MODEL": {
        "META_ARCHITECTURE": "GeneralizedRCNN",
        "WEIGHTS": "",
        "DEVICE": "",
        "PIXEL_MEAN": [103.53, 116.28, 123.675],
        "PIXEL_STD": [1.0, 1.0, 1.0],
    },
    "INPUT": {"MIN_SIZE_TEST": 800, "MAX_SIZE_TEST": 1333},
    "TEST": {"DETECTIONS_PER_IMAGE": 100},
}
