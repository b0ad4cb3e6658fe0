"""What is stored: suites, their cases, and the traces that the reference left."""

MLP_ESTIMATORS = ("train_residual_mlp", "MLPRegressor", "MLPClassifier")
REALMLP_ESTIMATORS = ("RealMLPRegressor", "RealMLPClassifier")
# What a `reference` of the user's own can be.
FUNCTION_ESTIMATORS = ("Regressor", "Classifier")
