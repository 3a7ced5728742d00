from mmices.workflow.job import run

run("mmices.inference.preparation:encode_images", snakemake)
