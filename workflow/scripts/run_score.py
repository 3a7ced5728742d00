from mmices.metrics.stage import score_cells
from mmices.workflow.jobs import perform

perform(score_cells, snakemake)
