from mmices.selection.stage import select_demonstrations
from mmices.workflow.jobs import perform

perform(select_demonstrations, snakemake)
