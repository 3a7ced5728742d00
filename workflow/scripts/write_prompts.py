from mmices.workflow.job import run

run("mmices.prompts.stage:write_prompts", snakemake, without=["pandas"])
