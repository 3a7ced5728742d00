from mmices.verification import verify
from mmices.workflow.jobs import perform

perform(verify, snakemake)
