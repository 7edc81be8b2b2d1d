# Table 2, row 2 (B + S).
_BASE_: dinov2_small_3_sfa_tfa.yaml
MODEL:
  STANET:
    TFA: false
