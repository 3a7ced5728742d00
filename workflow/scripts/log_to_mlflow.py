from mmices.workflow.job import run

run("mmices.tracking.logging:log_results", snakemake)
