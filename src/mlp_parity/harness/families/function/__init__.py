"""A function of the user's own as the reference, held against itself or against a port."""
