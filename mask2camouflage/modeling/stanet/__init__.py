"""STANet (Liu et al., PRCV 2024): SFA, capsules, TFA, CFIU and its loss."""
