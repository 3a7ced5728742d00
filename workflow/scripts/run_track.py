from mmices.tracking.logging import log_results
from mmices.workflow.jobs import perform

perform(log_results, snakemake)
