# Models add their answers to the store in results/predictions, and their image features to results/cache.
# Neither is an output, so running one of these jobs again costs only a lookup.


rule check_model:
    """The model's options with the places of its weights, once those are found to fit."""
    localrule: True
    input:
        weights=find.model_weights,
    output:
        checked="results/work/models/{model}.{fingerprint}.json",
    params:
        options=find.model_options,
    log:
        "logs/check_model/{model}.{fingerprint}.log",
    script:
        "../scripts/check_model.py"


rule write_batch:
    """The cells that a model answers together, once their longest prompts are found to fit."""
    localrule: True
    input:
        prompts=find.prompt_files,
        model=find.model,
    output:
        batch="results/work/batches/{model}/{dataset}/{batch}.json",
    params:
        content=find.batch_content,
    log:
        "logs/write_batch/{model}/{dataset}/{batch}.log",
    script:
        "../scripts/write_batch.py"


rule encode_images:
    """For a batch that is split over several jobs, which would otherwise each encode the same pictures."""
    input:
        batch="results/work/batches/{model}/{dataset}/{batch}.json",
        prompts=find.prompt_files,
        model=find.model,
        earlier=find.earlier_encodings,
        checks=find.checks_before_encoding,
    output:
        listing="results/work/batches/{model}/{dataset}/{batch}.images.txt",
    threads: session.gpu_threads
    resources:
        **gpu_resources(find, "encode_images"),
    log:
        "logs/encode_images/{model}/{dataset}/{batch}.log",
    script:
        "../scripts/encode_images.py"


rule infer:
    """A share of the queries, for every cell of a batch."""
    input:
        batch="results/work/batches/{model}/{dataset}/{batch}.json",
        prompts=find.prompt_files,
        images=find.encoded_images,
        model=find.model,
        environment=find.environments,
        checks=find.checks_before_shard,
    output:
        answers="results/work/batches/{model}/{dataset}/{batch}.{shard}.parquet",
    threads: session.gpu_threads
    resources:
        **gpu_resources(find, "infer"),
    log:
        "logs/infer/{model}/{dataset}/{batch}.{shard}.log",
    script:
        "../scripts/infer.py"


rule infer_locally:
    """The same for a model that needs no GPU."""
    localrule: True
    input:
        batch="results/work/batches/{model}/{dataset}/{batch}.json",
        prompts=find.prompt_files,
        model=find.model,
    output:
        answers="results/work/batches/{model}/{dataset}/{batch}.local.parquet",
    params:
        shard="0",
    log:
        "logs/infer_locally/{model}/{dataset}/{batch}.log",
    script:
        "../scripts/infer.py"


rule write_drafts:
    """The answers or captions of the cell that another cell's selection waits for."""
    localrule: True
    input:
        unpack(find.answers),  # the shards of their batch
    output:
        drafts="results/work/drafts/{model}/{dataset}/{shots}-shot.{fingerprint}.json",
    params:
        answers=find.answers_fingerprint,
        code=find.code("drafts"),
    log:
        "logs/write_drafts/{model}/{dataset}/{shots}-shot.{fingerprint}.log",
    script:
        "../scripts/write_drafts.py"
