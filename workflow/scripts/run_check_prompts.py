from mmices.inference.preparation import check_prompts
from mmices.workflow.jobs import perform

perform(check_prompts, snakemake)
