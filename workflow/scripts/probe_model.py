from mmices.workflow.job import run

run("mmices.inference.probe:probe", snakemake)
