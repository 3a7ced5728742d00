from mmices.inference.preparation import encode_model_images
from mmices.workflow.jobs import perform

perform(encode_model_images, snakemake)
