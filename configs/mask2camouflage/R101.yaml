_BASE_: R50.yaml
MODEL:
  TRUNK:
    NAME: resnet101.tv_in1k
