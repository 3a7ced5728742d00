from mmices.inference.probe import probe
from mmices.workflow.jobs import perform

perform(probe, snakemake)
