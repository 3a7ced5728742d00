FEATURES = "results/work/features/{dataset}.{fingerprint}/{modality}.{encoder}.{weights}.{code}.npy"
DRAFT_FEATURES = "results/work/draft-features/{model}/{dataset}/{shots}-shot.{fingerprint}/{encoder}.{weights}.{code}.npy"

# Datasets share pictures and texts. One job at a time per modality finds them in the cache.
workflow.register_resource("image_features", 1)
workflow.register_resource("text_features", 1)


rule extract_features:
    """One vector per distinct image, or text, of a dataset."""
    input:
        examples="results/work/examples/{dataset}.{fingerprint}.parquet",
        encoder=find.encoder,
        checks=find.checks_before_features(FEATURES),
    output:
        features=FEATURES,
    params:
        code=code_in_path,
    threads: session.gpu_threads
    resources:
        **gpu_resources(find, "extract_features"),
        image_features=lambda wildcards: int(wildcards.modality == "image"),
        text_features=lambda wildcards: int(wildcards.modality != "image"),
    log:
        "logs/extract_features/{dataset}.{fingerprint}/{modality}.{encoder}.{weights}.{code}.log",
    script:
        "../scripts/extract_features.py"


rule extract_draft_features:
    """A query's answer or caption is unknown, so selection by it compares the one that the model drafted."""
    input:
        drafts="results/work/drafts/{model}/{dataset}/{shots}-shot.{fingerprint}.json",
        encoder=find.encoder,
        checks=find.checks_before_features(DRAFT_FEATURES),
    output:
        features=DRAFT_FEATURES,
    params:
        code=code_in_path,
    threads: session.gpu_threads
    resources:
        **gpu_resources(find, "extract_draft_features"),
    log:
        "logs/extract_draft_features/{model}/{dataset}/{shots}-shot.{fingerprint}/{encoder}.{weights}.{code}.log",
    script:
        "../scripts/extract_draft_features.py"


rule check_selection:
    """Whatever can be refused before the features exist."""
    localrule: True
    input:
        examples=find.examples,
        encoders=find.checked_encoders,
    output:
        findings="results/work/selections/{dataset}/checked.{fingerprint}.txt",
    params:
        selections=find.checked_selections,
        compared=find.checked_comparisons,
    log:
        "logs/check_selection/{dataset}.{fingerprint}.log",
    script:
        "../scripts/check_selection.py"


rule select:
    """Each query's demonstrations, best first. For MMICES this is the paper's Algorithm 1."""
    localrule: True
    input:
        unpack(find.features),  # of images, texts and drafts, as far as the method compares them
        examples=find.examples,
        selector=ancient(find.selector_files),
    output:
        chosen="results/work/selections/{dataset}/{method}/k-{k}.{shots}-shot.{fingerprint}.npy",
    params:
        selection=find.choice,
        code=find.selection_code,
    threads: lambda wildcards: session.local_threads() if find.features(wildcards) else 1
    log:
        "logs/select/{dataset}/{method}/k-{k}.{shots}-shot.{fingerprint}.log",
    script:
        "../scripts/select_demonstrations.py"


rule write_prompts:
    """A selection under a setting. The file holds no model's template, so all models share it."""
    localrule: True
    input:
        examples=find.examples,
        chosen=find.selection,
    output:
        prompts="results/work/prompts/{dataset}/{method}/{setting}.{shots}-shot.{fingerprint}.parquet",
    params:
        seed=find.seed,
        own=find.own_setting,
        code=find.prompts_code,
    log:
        "logs/write_prompts/{dataset}/{method}/{setting}.{shots}-shot.{fingerprint}.log",
    script:
        "../scripts/write_prompts.py"
