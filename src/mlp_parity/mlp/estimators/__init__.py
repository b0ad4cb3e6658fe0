"""The twin as scikit-learn estimators."""
