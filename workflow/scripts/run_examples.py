from mmices.datasets.stage import build_examples
from mmices.workflow.jobs import perform

perform(build_examples, snakemake)
