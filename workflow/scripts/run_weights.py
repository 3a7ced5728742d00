from mmices.download.weights import download_weights
from mmices.workflow.jobs import perform

perform(download_weights, snakemake)
