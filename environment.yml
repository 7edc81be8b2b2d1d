# The conda side: Detectron2 is not on PyPI. `make install` adds the rest from pyproject.toml.
name: mask2camouflage
channels:
  - conda-forge
dependencies:
  - python=3.12
  - detectron2=0.6=cpu*
  - pytorch-cpu=2.10
  - torchvision=0.25
  - timm=1.0.27
  - scipy
  - numpy>=2,<2.3.5 # PySODMetrics' limit
  - pip
