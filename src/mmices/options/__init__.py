"""The options of datasets, methods and models: the parts of the config that the stages read."""
