# Table 2, row 3 (B + S + T). Row 4 is ../R50.yaml.
_BASE_: ../R50.yaml
MODEL:
  STANET:
    CFIU: false
