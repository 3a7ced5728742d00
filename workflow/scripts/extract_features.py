from mmices.workflow.job import run

run("mmices.features.stage:extract_features", snakemake)
