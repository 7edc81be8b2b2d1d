# Table 2, row 2 (B + S).
_BASE_: ../R50.yaml
MODEL:
  STANET:
    TFA: false
    CFIU: false
