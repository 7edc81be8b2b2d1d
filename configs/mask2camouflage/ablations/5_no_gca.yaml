# Table 2, row 5: no background branch.
_BASE_: ../R50.yaml
MODEL:
  MASK2CAMOUFLAGE:
    GCA: false
