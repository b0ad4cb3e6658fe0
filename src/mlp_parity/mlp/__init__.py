"""The twin of scikit-learn's multi-layer perceptron."""
