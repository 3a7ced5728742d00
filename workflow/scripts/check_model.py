from mmices.workflow.job import run

run("mmices.models.check:check_model", snakemake)
