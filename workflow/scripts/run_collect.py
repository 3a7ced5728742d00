from mmices.inference.collection import collect
from mmices.workflow.jobs import perform

perform(collect, snakemake)
