from mmices.workflow.job import run

run("mmices.metrics.stage:score_cell", snakemake, without=["pandas", "scipy", "sklearn"])
