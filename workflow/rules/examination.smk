# Three ways to examine a model on a sample of its prompts.


rule sample_for_probe:
    localrule: True
    input:
        files=find.sampled_files,
        model=find.model,
    output:
        prompts="results/work/samples/{model}/{dataset}.{fingerprint}.json",
    params:
        arguments=find.sampling,
    log:
        "logs/sample_for_probe/{model}/{dataset}.{fingerprint}.log",
    script:
        "../scripts/sample_prompts.py"


rule probe_model:
    """Figure 6: the last layer with the demonstrations' images hidden, and with the query's."""
    input:
        prompts="results/work/samples/{model}/{dataset}.{fingerprint}.json",
        model=find.model,
        checks=find.checks_before_sample,
    output:
        similarity="results/probes/{model}/{dataset}.{fingerprint}.json",
    threads: session.gpu_threads
    resources:
        **gpu_resources(find, "probe_model"),
    log:
        "logs/probe_model/{model}/{dataset}.{fingerprint}.log",
    script:
        "../scripts/probe_model.py"


rule sample_prompts:
    localrule: True
    input:
        files=find.sampled_files,
        model=find.model,
    output:
        prompts="results/work/samples/{model}.{purpose}.json",
    params:
        arguments=find.sampling,
    log:
        "logs/sample_prompts/{model}.{purpose}.log",
    script:
        "../scripts/sample_prompts.py"


rule compare_engines:
    """`verify`: the fast engine against the reference engine."""
    input:
        prompts="results/work/samples/{model}.verify.json",
        checks=find.checks_before_sample,
    output:
        findings="results/verify/{model}.json",
    threads: session.gpu_threads
    resources:
        **gpu_resources(find, "compare_engines"),
    log:
        "logs/compare_engines/{model}.log",
    script:
        "../scripts/compare_engines.py"


rule adopt_answers:
    """`adopt`: today's answers against those that earlier code or libraries stored."""
    input:
        prompts="results/work/samples/{model}.adopt.json",
        checks=find.checks_before_sample,
    output:
        findings="results/adopt/{model}.json",
    threads: session.gpu_threads
    resources:
        **gpu_resources(find, "adopt_answers"),
    log:
        "logs/adopt_answers/{model}.log",
    script:
        "../scripts/adopt_answers.py"
