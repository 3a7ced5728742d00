"""The tensor side of each family: image encoding and the layers that the engine runs."""
