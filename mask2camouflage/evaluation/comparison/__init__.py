"""Several methods on several sets: a paper's tables and figures."""
