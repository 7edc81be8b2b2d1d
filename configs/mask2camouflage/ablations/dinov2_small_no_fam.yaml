# One view: FAM has nothing to aggregate, and only its projection is left.
_BASE_: dinov2_small_short.yaml
MODEL:
  VIEWS:
    SMALL: false
