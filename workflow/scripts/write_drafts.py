from mmices.workflow.job import run

run("mmices.inference.drafts:write_drafts", snakemake, without=["pandas"])
