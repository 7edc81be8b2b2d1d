"""The config keys that shape a network and its predictions."""

from typing import Any

NETWORK_KEYS: dict[str, Any] = {
    "MODEL": {
        # Each class's COCO category id and name. Training takes them from the data.
        "CLASSES": [[1, "camouflaged"]],
        # Run the network through torch.compile.
        "COMPILE": False,
        "TRUNK": {
            # A timm ViT or pyramid model, a registered trunk, or a Detectron2 backbone.
            "NAME": "resnet50.tv_in1k",
            # Download the timm weights of that name, where MODEL.WEIGHTS would not replace them.
            "PRETRAINED": True,
            # Without BLOCKS: fix all of the trunk; or a timm trunk's BatchNorms, or its stem.
            "FROZEN": False,
            "FROZEN_NORMS": True,
            "FROZEN_STEM": False,
            # Without BLOCKS: the stride of the finest level.
            "FIRST_STRIDE": 4,
            # Stochastic depth in the blocks that learn. It rises with depth to this rate.
            "DROP_PATH": 0.0,
            # Freeze a ViT, and join the outputs of these blocks, counted from 1, into one level.
            "BLOCKS": [],
            # How many of the last blocks learn, through low-rank adapters. Any that the weights
            # hold for other blocks stay fixed.
            "TUNED_BLOCKS": 0,
            # The rank of new adapters. Those in the weights keep theirs.
            "ADAPTER_RANK": 16,
        },
        "PYRAMID": {
            # Make four levels from a ViT's one, with these channels, finest first; [] for none.
            # SFA is no wider than its level.
            "CHANNELS": [],
            # What the trunk's level is narrowed to first.
            "WIDTH": 128,
        },
        "VIEWS": {
            # The 0.5x ("local") and the 1.5x ("global") view, beside the 1.0x one.
            "SMALL": True,
            "LARGE": True,
            # "fam" as released, "fam_paper" as Eq. 1 to 3, STANet's "sfa", or a registered one.
            "FUSION": "fam",
            "WIDTH": 256,
            # Feed photos at 1.5 x INPUT.SQUARE_SIZE, so that the large view has real detail.
            "FEED_LARGE": False,
            # The share of the trunk's channels to drop in training, before the fusion.
            "DROPOUT": 0.0,
        },
        "MASK2CAMOUFLAGE": {
            # "deformable" as released, "light" for frozen trunks, or a registered one.
            "PIXEL_DECODER": "deformable",
            # The paper's "gca_gsa", or a registered one.
            "QUERY_DECODER": "gca_gsa",
            # "portable", "triton", or Mask2Former's "compiled" extension. "auto" is "triton" on a
            # GPU where that compiles and runs, and otherwise "portable".
            "DEFORMABLE_OP": "auto",
            "WIDTH": 256,
            "HEADS": 8,
            "ENCODER_LAYERS": 6,
            "ENCODER_DROPOUT": 0.1,
            "DECODER_LAYERS": 6,
            "DECODER_MLP_WIDTH": 2048,
            "QUERIES": 10,
            # With several classes and our backbone, also read each mask's class from the trunk.
            "CLASS_READER": False,
            # GCA's background branch, and whether it shares the foreground's Q, K and V.
            "GCA": True,
            "SHARED_PROJECTIONS": False,
            # Where global-shift attention is used: "cross" as released, "self", or "none".
            "GSA": "cross",
        },
        "STANET": {
            "TFA": True,
            "CFIU": True,
            # Give the decoder's last steps the photo's own pixels, which a ViT's levels lack.
            "PIXELS": False,
            "CAPSULE_TYPES": 16,
            "CAPSULE_NEIGHBOURHOOD": 3,
            "ROUTING_ITERATIONS": 2,
            "ROUTING_INVERSE_TEMPERATURE": 0.01,
        },
    },
    "INPUT": {
        # Stretch photos to this square at test time; 0 follows MIN_SIZE_TEST and MAX_SIZE_TEST.
        "SQUARE_SIZE": 0,
    },
    "TEST": {
        # With the light decoder or STANet, score a mask's expected IoU, not its mean probability.
        "EXPECTED_IOU_SCORES": False,
        # Drop repeats of an object even at threshold 0, which is what the evaluator sees.
        "DROP_DUPLICATES": False,
        # Return large, distant parts of one mask as separate instances.
        "SPLIT_DISTANT_PARTS": False,
        # Where all objects fit in a window of at most this share of the photo, predict again on
        # that window alone; 0 for never.
        "SECOND_LOOK": 0.0,
        # Search a large photo, a panorama or a crowd in tiles, unless the first look settles it.
        "CLOSER_LOOKS": False,
        # The length in pixels of the smallest object to search for; 0 leaves it to CLOSER_LOOKS.
        "SMALLEST": 0,
        # "float32", or "auto": float16 on a CUDA GPU, and bfloat16 on a CPU that computes in it.
        # "int8" is "auto", with a ViT trunk's linear layers in 8 bits on an x86 CPU.
        "PRECISION": "float32",
        # On a CUDA GPU, have `Predictor` replay the shapes that recur as CUDA graphs.
        "CUDA_GRAPHS": False,
    },
}

# The keys of Detectron2's own that prediction reads.
DETECTRON2_KEYS: dict[str, Any] = {
    "MODEL": {
        "META_ARCHITECTURE": "GeneralizedRCNN",
        "WEIGHTS": "",
        "DEVICE": "",
        "BACKBONE": {"NAME": "build_fam_backbone"},
        "SEM_SEG_HEAD": {"NAME": ""},  # By default, the meta-architecture's own.
        "PIXEL_MEAN": [103.53, 116.28, 123.675],
        "PIXEL_STD": [1.0, 1.0, 1.0],
    },
    "INPUT": {"MIN_SIZE_TEST": 800, "MAX_SIZE_TEST": 1333},
    "TEST": {"DETECTIONS_PER_IMAGE": 100},
}
