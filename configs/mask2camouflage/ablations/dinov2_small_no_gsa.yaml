_BASE_: dinov2_small_short.yaml
MODEL:
  MASK2CAMOUFLAGE:
    GSA: none
