from mmices.selection.stage import check_selection
from mmices.workflow.jobs import perform

perform(check_selection, snakemake)
