from mmices.workflow.job import run

run("mmices.datasets.drawn:draw_pictures", snakemake)
