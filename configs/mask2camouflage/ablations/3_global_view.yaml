# Table 2, row 3: the global (1.5x) view, without the local one.
_BASE_: ../R50.yaml
MODEL:
  VIEWS:
    SMALL: false
