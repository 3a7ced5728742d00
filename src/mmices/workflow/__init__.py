"""What the Snakemake rules ask: where files lie, which cells are wanted, and what jobs need."""
