from snakemake.utils import min_version

min_version("9.27")

from mmices.workflow.jobs import marker
from mmices.workflow.session import NodeSession, Session, gpu_resources

session = NodeSession() if workflow.remote_exec else Session(workflow)


wildcard_constraints:
    label=r"[A-Za-z0-9-]+",
    run=r"[0-9a-f]+",


rule help:
    default_target: True
    localrule: True
    params:
        text=lambda wildcards: session.overview,
    shell:
        "printf '%s\\n' {params.text:q}"


include: "workflow/rules/download.smk"
include: "workflow/rules/examples.smk"
include: "workflow/rules/selection.smk"
include: "workflow/rules/inference.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/targets.smk"


onstart:
    session.start()


onsuccess:
    session.succeed()


onerror:
    session.fail()
