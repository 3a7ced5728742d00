cores: all
scheduler: greedy
quiet: [rules, host, reason]
# Results are written atomically under names that say what they were made from, so Snakemake
# needs no lock and no memory of earlier runs, and a killed run needs no unlocking.
nolock: true
drop-metadata: true
