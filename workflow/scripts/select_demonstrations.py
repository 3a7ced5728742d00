from mmices.workflow.job import run

run("mmices.selection.stage:select_demonstrations", snakemake)
