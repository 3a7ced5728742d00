from mmices.workflow.job import run

run("mmices.datasets.stage:build_examples", snakemake, without=["pandas"])
