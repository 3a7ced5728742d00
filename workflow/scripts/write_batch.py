from mmices.workflow.job import run

run("mmices.inference.preparation:write_batch", snakemake)
