from mmices.metrics.stage import check_scoring
from mmices.workflow.jobs import perform

perform(check_scoring, snakemake)
