# Table 2, row 1 (B): one view. Photos still enter at 1.5x, so all rows share their cached features.
_BASE_: dinov2_small_2_sfa.yaml
MODEL:
  VIEWS:
    SMALL: false
    LARGE: false
