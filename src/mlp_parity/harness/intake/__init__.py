"""Adding cases of your own: from a table, from an MLflow run, or from a fitted estimator."""
