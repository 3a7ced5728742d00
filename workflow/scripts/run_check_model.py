from mmices.inference.preparation import check_model
from mmices.workflow.jobs import perform

perform(check_model, snakemake)
