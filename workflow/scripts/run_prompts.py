from mmices.prompts.files import write_prompts
from mmices.workflow.jobs import perform

perform(write_prompts, snakemake)
