from mmices.download.archives import download_archive
from mmices.workflow.jobs import perform

perform(download_archive, snakemake)
