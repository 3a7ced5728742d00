"""Models. A family pairs a text side, a `Prompter`, with a tensor side, a `Network`."""
