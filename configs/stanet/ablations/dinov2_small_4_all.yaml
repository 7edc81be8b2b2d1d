# Table 2, row 4 (B + S + T + C) on the adapted DINOv2-S: the shipped model's run, in a single look.
_BASE_: ../dinov2_small.yaml
MODEL:
  WEIGHTS: mask2camouflage://dinov2_small # Only its trunk's adapters fit.
TEST:
  SECOND_LOOK: 0.0
