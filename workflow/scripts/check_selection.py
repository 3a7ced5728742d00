from mmices.workflow.job import run

run("mmices.selection.stage:check_selections", snakemake)
