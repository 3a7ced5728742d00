"""The text side of each family: templates and tokenisation. Needs no weights, and for the Flamingos no torch."""
