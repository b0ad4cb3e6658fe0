"""The twin in plain torch: network, objective, optimisers and loaders."""
