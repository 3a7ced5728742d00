rule check_model:
    localrule: True
    input:
        session.inputs("check_model"),
    output:
        marker("check_model"),
    script:
        "../scripts/run_check_model.py"


rule check_prompts:
    localrule: True
    input:
        session.inputs("check_prompts"),
    output:
        marker("check_prompts"),
    script:
        "../scripts/run_check_prompts.py"


rule images:
    input:
        session.inputs("images"),
    output:
        marker("images"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "images"),
    script:
        "../scripts/run_images.py"


rule infer:
    input:
        session.inputs("infer"),
    output:
        marker("infer"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "infer"),
    script:
        "../scripts/run_infer.py"


rule baseline:
    localrule: True
    input:
        session.inputs("baseline"),
    output:
        marker("baseline"),
    script:
        "../scripts/run_infer.py"


rule collect:
    localrule: True
    input:
        session.inputs("collect"),
    output:
        marker("collect"),
    priority: 1
    script:
        "../scripts/run_collect.py"


rule probe:
    input:
        session.inputs("probe"),
    output:
        marker("probe"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "probe"),
    script:
        "../scripts/run_probe.py"


rule compare:
    input:
        session.inputs("compare"),
    output:
        marker("compare"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "compare"),
    script:
        "../scripts/run_compare.py"
