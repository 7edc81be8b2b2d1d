# Table 2, row 1 (B): one view, with plain decoder blocks.
_BASE_: ../R50.yaml
MODEL:
  VIEWS:
    SMALL: false
    LARGE: false
    FEED_LARGE: false
  STANET:
    TFA: false
    CFIU: false
