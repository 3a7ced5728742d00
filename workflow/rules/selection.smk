rule run_check_selection:
    localrule: True
    input:
        session.inputs("check_selection"),
    output:
        marker("check_selection"),
    script:
        "../scripts/run_check_selection.py"


rule run_features:
    input:
        session.inputs("features"),
    output:
        marker("features"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "features"),
    script:
        "../scripts/run_features.py"


rule run_select:
    localrule: True
    input:
        session.inputs("select"),
    output:
        marker("select"),
    threads: 8
    script:
        "../scripts/run_select.py"


rule run_prompts:
    localrule: True
    input:
        session.inputs("prompts"),
    output:
        marker("prompts"),
    script:
        "../scripts/run_prompts.py"
