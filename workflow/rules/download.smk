# Downloads are costly to lose, and Snakemake deletes a job's outputs. So the data, the weights and the revisions
# that they are pinned to live outside it, and these rules' outputs only say where they are.


rule download_archive:
    localrule: True
    output:
        listing="results/work/downloads/{name}.{fingerprint}.txt",
    params:
        archive=find.owner,
        downloads=find.configured("downloads"),
    log:
        "logs/download_archive/{name}.{fingerprint}.log",
    script:
        "../scripts/download_archive.py"


rule draw_pictures:
    localrule: True
    output:
        listing="results/work/downloads/{layout}.list",
    log:
        "logs/draw_pictures/{layout}.log",
    script:
        "../scripts/draw_pictures.py"


rule download_weights:
    localrule: True
    output:
        weights="results/work/weights/{name}.{fingerprint}.json",
    params:
        arguments=find.weights,
    log:
        "logs/download_weights/{name}.{fingerprint}.log",
    script:
        "../scripts/download_weights.py"


rule build_environment:
    localrule: True
    output:
        listing="results/work/environments/{name}.txt",
    params:
        requirements="envs/{name}.txt",
    log:
        "logs/build_environment/{name}.log",
    script:
        "../scripts/build_environment.py"


rule read_dataset:
    """One checked table of support examples and queries, from any layout."""
    localrule: True
    input:
        downloads=find.downloads,
        files=ancient(find.dataset_files),
    output:
        examples="results/work/examples/{dataset}.{fingerprint}.parquet",
    params:
        source=find.source,
        view=find.view,
        code=find.code("examples"),
    threads: lambda wildcards: session.local_threads()
    log:
        "logs/read_dataset/{dataset}.{fingerprint}.log",
    script:
        "../scripts/read_dataset.py"
