"""Networks, losses and post-processing: plain torch and timm, plain arguments.

Shape letters: B photos, C channels, H x W pixels, Q queries, K classes, N objects, T tokens.
"""
