# Table 2, row 4: plain masked attention.
_BASE_: ../R50.yaml
MODEL:
  MASK2CAMOUFLAGE:
    GCA: false
    GSA: none
