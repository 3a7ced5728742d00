cores: all
scheduler: greedy
keep-going: true  # one model's failure does not stop the others
quiet: [rules, host, reason]
# Paths carry the fingerprints of config and code, so Snakemake need not compare those itself.
rerun-triggers: [mtime]
# A killed run needs no unlocking and no other option: the workflow holds a lock that ends with its process.
nolock: true
rerun-incomplete: true
