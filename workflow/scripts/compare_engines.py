from mmices.workflow.job import run

run("mmices.verification:verify", snakemake)
