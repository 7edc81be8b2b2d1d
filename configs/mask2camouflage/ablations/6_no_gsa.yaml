# Table 2, row 6: scaled dot-product attention.
_BASE_: ../R50.yaml
MODEL:
  MASK2CAMOUFLAGE:
    GSA: none
