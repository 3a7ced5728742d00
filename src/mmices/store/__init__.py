"""The prediction store, and the identity under which it keeps a model's answers."""
