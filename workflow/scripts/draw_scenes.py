from mmices.workflow.job import run

run("mmices.datasets.scenes:draw_scenes", snakemake)
