from mmices.workflow.job import run

run("mmices.inference.sampling:sample_prompts", snakemake)
