"""RealMLP-TD (Holzmüller, Grinsztajn and Steinwart, 2024) as scikit-learn estimators."""
