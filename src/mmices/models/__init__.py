"""Model families. Each has a text side, a `Prompter`, and a tensor side, a `Network`; `families` pairs them."""
