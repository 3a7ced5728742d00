"""The whole configuration: its schema, and reading it from YAML."""
