cores: all
scheduler: greedy
quiet: [rules, host, reason]
# Paths carry the fingerprints of config and code, so Snakemake need not compare those itself.
rerun-triggers: [mtime]
# A killed run needs no unlocking and no other option: the workflow holds a lock that ends with its process.
nolock: true
rerun-incomplete: true
