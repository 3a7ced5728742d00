from mmices.reporting.stage import draw
from mmices.workflow.jobs import perform

perform(draw, snakemake)
