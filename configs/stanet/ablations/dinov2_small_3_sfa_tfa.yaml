# Table 2, row 3 (B + S + T).
_BASE_: dinov2_small_4_all.yaml
MODEL:
  STANET:
    CFIU: false
