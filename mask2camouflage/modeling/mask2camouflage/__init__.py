"""Mask2Camouflage (Phung and Shuai, ACCV 2024): FAM, the decoders, matching and losses."""
