from mmices.inference.reference.environment import build_environment
from mmices.workflow.jobs import perform

perform(build_environment, snakemake)
