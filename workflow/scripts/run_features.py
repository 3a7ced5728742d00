from mmices.features.stage import extract_features
from mmices.workflow.jobs import perform

perform(extract_features, snakemake)
