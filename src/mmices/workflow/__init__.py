"""Working out which jobs a target still needs, and handing them to Snakemake. Imports neither torch nor Snakemake."""
