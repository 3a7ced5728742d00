from mmices.workflow.job import run

run("mmices.inference.adoption:adopt", snakemake)
