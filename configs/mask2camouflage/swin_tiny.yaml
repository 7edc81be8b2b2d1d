_BASE_: R50.yaml
MODEL:
  TRUNK:
    NAME: swin_tiny_patch4_window7_224.ms_in1k
    DROP_PATH: 0.3
