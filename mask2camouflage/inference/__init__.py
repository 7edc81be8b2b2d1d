"""Prediction, weight files, drawing, video and export. Nothing here needs Detectron2."""
