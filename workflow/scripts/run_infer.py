from mmices.inference.stage import infer
from mmices.workflow.jobs import perform

perform(infer, snakemake)
