"""The trainer, its optimizer, checkpoints, hooks and feature cache."""
