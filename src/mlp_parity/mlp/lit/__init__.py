"""The twin in Lightning: the module, and the callback that stops it."""
