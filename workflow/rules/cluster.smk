# On a cluster, every other GPU job waits for this short one.


rule mark_folders:
    localrule: True
    output:
        marks="results/work/cluster/folders.{fingerprint}.json",
    params:
        arguments=find.owner,
    priority: 2
    log:
        "logs/mark_folders/{fingerprint}.log",
    script:
        "../scripts/mark_folders.py"


rule check_gpu:
    """That torch computes on a node's GPU, and that the node sees the data and the weights."""
    input:
        marks="results/work/cluster/folders.{fingerprint}.json",
    output:
        findings="results/work/cluster/gpu.{fingerprint}.txt",
    threads: 1
    resources:
        **gpu_resources(find, "check_gpu"),
    retries: 1
    log:
        "logs/check_gpu/{fingerprint}.log",
    script:
        "../scripts/check_gpu.py"
