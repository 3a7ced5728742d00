from mmices.workflow.job import run

run("mmices.download.weights:provide_weights", snakemake)
