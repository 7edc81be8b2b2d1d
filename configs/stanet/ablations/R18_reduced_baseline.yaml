# The baseline row under the budget of R18_reduced.yaml: the same steps, photos and optimizer.
_BASE_: ../R18_reduced.yaml
MODEL:
  VIEWS:
    SMALL: false
    LARGE: false
    FEED_LARGE: false
  STANET:
    TFA: false
    CFIU: false
