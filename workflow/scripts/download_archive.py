from mmices.workflow.job import run

run("mmices.download.archives:provide_archive", snakemake)
