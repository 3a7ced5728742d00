from snakemake.utils import min_version

min_version("9.27")

from mmices.workflow.lookup import code_in_path
from mmices.workflow.resources import gpu_resources
from mmices.workflow.session import NodeSession, Session

session = NodeSession() if workflow.remote_exec else Session(workflow)
find = session.find  # the functions from a job's wildcards to its files and arguments

# A fingerprint covers the config, code and files behind an output, so an output that exists is current.
FINGERPRINT = "[0-9a-f]{16}"
NAME = "[^/]+"


wildcard_constraints:
    fingerprint=FINGERPRINT,
    batch=FINGERPRINT,
    weights=FINGERPRINT,
    code=FINGERPRINT,
    dataset=NAME,
    model=NAME,
    method=NAME,
    setting=NAME,
    cell=NAME,
    target=NAME,
    encoder="[A-Za-z0-9-]+",
    modality="image|text|answered|cross",
    purpose="verify|adopt",
    k=r"\d+|all",
    shots=r"\d+",
    shard=r"\d+",


rule help:
    default_target: True
    localrule: True
    params:
        text=lambda wildcards: session.overview,
    log:
        "logs/help.log",
    shell:
        "printf '%s\\n' {params.text:q} | tee {log:q}"


include: "workflow/rules/download.smk"
include: "workflow/rules/cluster.smk"
include: "workflow/rules/selection.smk"
include: "workflow/rules/inference.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/examination.smk"
include: "workflow/rules/targets.smk"


onstart:
    session.start()


onsuccess:
    session.succeed()


onerror:
    session.fail()
