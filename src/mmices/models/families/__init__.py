"""One module per model family, each of which defines `FAMILY`."""
