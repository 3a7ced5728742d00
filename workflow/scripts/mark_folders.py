from mmices.workflow.job import run

run("mmices.workflow.gpu_check:mark_folders", snakemake)
