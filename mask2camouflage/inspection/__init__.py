"""Looking into a model: what it costs, and what it sees in a photo."""
