_BASE_: swin_tiny.yaml
MODEL:
  TRUNK:
    NAME: swin_small_patch4_window7_224.ms_in1k
