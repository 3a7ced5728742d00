# Partition, account and GPU type are set in your config file, under `slurm`.
executor: slurm
jobs: 64
local-cores: 4
retries: 2
keep-going: true
latency-wait: 90
slurm-keep-successful-logs: true
# The workflow follows jobs itself. This keeps the plugin from asking for accounting.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 10
