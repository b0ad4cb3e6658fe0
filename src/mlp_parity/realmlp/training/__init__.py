"""Training one network, and several."""
