from mmices.workflow.job import run

run("mmices.metrics.scoring:check_metric", snakemake, without=["pandas", "scipy", "sklearn"])
