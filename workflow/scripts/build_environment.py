from mmices.workflow.job import run

run("mmices.backends.environment:provide_environment", snakemake)
