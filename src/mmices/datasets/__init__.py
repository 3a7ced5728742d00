"""Stage 2: from a dataset in any layout to one checked table of support examples and queries."""
