"""A job over many files, and the folder of results that it fills."""
