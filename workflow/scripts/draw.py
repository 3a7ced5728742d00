from mmices.workflow.job import run

run("mmices.reporting.stage:draw", snakemake)
