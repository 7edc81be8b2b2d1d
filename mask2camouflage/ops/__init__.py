"""Tuned kernels, each equal to a plain torch expression up to rounding."""
