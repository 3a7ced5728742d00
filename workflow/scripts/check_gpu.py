from mmices.workflow.job import run

run("mmices.workflow.gpu_check:check_gpu", snakemake)
