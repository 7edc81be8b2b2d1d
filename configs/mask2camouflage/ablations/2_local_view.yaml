# Table 2, row 2: the local (0.5x) view, without the global one.
_BASE_: ../R50.yaml
MODEL:
  VIEWS:
    LARGE: false
