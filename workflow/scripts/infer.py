from mmices.workflow.job import run

run("mmices.inference.stage:infer", snakemake)
