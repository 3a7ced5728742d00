"""MLflow: a view of the results, which can always be rebuilt from them."""
