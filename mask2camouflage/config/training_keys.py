"""The config keys of ours that only training reads."""

from typing import Any

TRAINING_KEYS: dict[str, Any] = {
    "MODEL": {
        "MASK2CAMOUFLAGE": {
            "CLASS_WEIGHT": 1.0,
            "MASK_WEIGHT": 20.0,
            "DICE_WEIGHT": 1.0,
            "NO_OBJECT_WEIGHT": 0.1,
            "FOCAL_LOSS": False,
            # Points a mask in the matcher and the loss; 0 for every pixel.
            "POINTS": 12544,
        },
    },
    "INPUT": {
        "TRAIN_SIZE": 550,
        # Mask2Camouflage's "scale_jitter", STANet's "rotation", "composed", "scenes" or a name
        # that you have registered (docs/training.md).
        "AUGMENTATION": "scale_jitter",
        "SCALE_RANGE": [0.1, 2.0],
        # Draw from this many fixed augmentations of each photo; 0 for a new one every time.
        "VARIANTS": 0,
        # In photos over twice TRAIN_SIZE, mostly train on a window around one object.
        "CLOSE_UPS": False,
    },
    "DATASETS": {
        # The share of the training photos to keep aside and score as "holdout".
        "HOLDOUT": 0.0,
    },
    "DATALOADER": {
        # A folder for a frozen trunk's features, or "auto" for the user's cache folder.
        "FEATURE_CACHE": "",
        # Its size in gigabytes, past which the least recently used features are dropped.
        "FEATURE_CACHE_GB": 16.0,
        # The place in the seeded stream of samples at which a loader begins. Resuming sets it.
        "PHOTOS_SEEN": 0,
        # The largest share of the samples that object-free photos may take.
        "EMPTY_SHARE": 1.0,
    },
    "SOLVER": {
        # The shipped model's config that this one derives from. Values that are still that
        # config's yield to those of a run that is resumed, or of a model that the user saved.
        "RECIPE": "",
        # "adamw", "sgd" or "muon".
        "OPTIMIZER": "adamw",
        "TRUNK_LR_FACTOR": 0.1,
        # The limit on the whole model's gradient norm; 0 for none.
        "MAX_GRADIENT_NORM": 0.0,
        # Accumulate gradients over passes of at most this many photos a process; 0 for no limit.
        # A GPU that runs out of memory takes fewer.
        "PHOTOS_PER_PASS": 0,
        # The limit on a CPU, which cannot tell when memory runs out, while that one is 0.
        "PHOTOS_PER_CPU_PASS": 0,
        # Recompute activations in the backward pass: "none", "all", or the "layers" of the trunk
        # and the deformable encoder, which free the most memory for the time. "auto" is "layers"
        # on a CPU, and on a GPU once its memory has run out.
        "ACTIVATION_CHECKPOINTING": "none",
        # A BatchNorm that has seen this many batches in all keeps its statistics; 0 for never.
        "FREEZE_NORMS_AFTER": 0,
        "CHECKPOINTS_KEPT": 3,
        # Steps between pictures of predictions in TensorBoard; 0 for none.
        "PICTURE_PERIOD": 500,
    },
}
