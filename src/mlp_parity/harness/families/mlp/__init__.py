"""The twin under the gate, with scikit-learn as its reference."""
