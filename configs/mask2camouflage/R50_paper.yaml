# The network as the paper's equations describe it, under R50.yaml's recipe.
# docs/equations.md lists the differences.
_BASE_: R50.yaml
MODEL:
  VIEWS:
    FUSION: fam_paper
  MASK2CAMOUFLAGE:
    SHARED_PROJECTIONS: true
    GSA: self
    FOCAL_LOSS: true
