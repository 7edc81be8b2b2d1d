# Table 2, row 1: neither the local nor the global view.
_BASE_: ../R50.yaml
MODEL:
  VIEWS:
    SMALL: false
    LARGE: false
