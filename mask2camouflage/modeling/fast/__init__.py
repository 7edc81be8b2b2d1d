"""Forms derived for speed. Each has the weights and the outputs of the plain form."""
