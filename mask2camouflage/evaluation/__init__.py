"""COCO AP and the binary camouflage metrics."""
