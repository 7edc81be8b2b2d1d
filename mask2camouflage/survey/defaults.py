"""Defaults that `--help` shows, so this file imports nothing."""

EVENT_GAP = 60.0  # Seconds. Trail cameras usually rest for less between bursts.
FAINT = 0.05  # Finds are kept from this score on, so that the threshold can be lowered later.
FORMATS = ("coco", "yolo", "labelme", "label-studio", "megadetector")
