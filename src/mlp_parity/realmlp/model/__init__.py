"""The torch modules: the readable statement of the model."""
