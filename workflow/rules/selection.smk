rule check_selection:
    localrule: True
    input:
        session.inputs("check_selection"),
    output:
        marker("check_selection"),
    script:
        "../scripts/run_check_selection.py"


rule features:
    input:
        session.inputs("features"),
    output:
        marker("features"),
    threads: session.threads()
    resources:
        **gpu_resources(session, "features"),
    script:
        "../scripts/run_features.py"


rule select:
    localrule: True
    input:
        session.inputs("select"),
    output:
        marker("select"),
    threads: 8
    script:
        "../scripts/run_select.py"


rule prompts:
    localrule: True
    input:
        session.inputs("prompts"),
    output:
        marker("prompts"),
    script:
        "../scripts/run_prompts.py"
