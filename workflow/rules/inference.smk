rule run_check_model:
    localrule: True
    input:
        session.inputs("check_model"),
    output:
        marker("check_model"),
    script:
        "../scripts/run_check_model.py"


rule run_check_prompts:
    localrule: True
    input:
        session.inputs("check_prompts"),
    output:
        marker("check_prompts"),
    script:
        "../scripts/run_check_prompts.py"


rule run_images:
    input:
        session.inputs("images"),
    output:
        marker("images"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "images"),
    script:
        "../scripts/run_images.py"


rule run_infer:
    input:
        session.inputs("infer"),
    output:
        marker("infer"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "infer"),
    script:
        "../scripts/run_infer.py"


rule run_baseline:
    localrule: True
    input:
        session.inputs("baseline"),
    output:
        marker("baseline"),
    script:
        "../scripts/run_infer.py"


rule run_collect:
    localrule: True
    input:
        session.inputs("collect"),
    output:
        marker("collect"),
    priority: 1
    script:
        "../scripts/run_collect.py"


rule run_probe:
    input:
        session.inputs("probe"),
    output:
        marker("probe"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "probe"),
    script:
        "../scripts/run_probe.py"


rule run_compare:
    input:
        session.inputs("compare"),
    output:
        marker("compare"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "compare"),
    script:
        "../scripts/run_compare.py"
