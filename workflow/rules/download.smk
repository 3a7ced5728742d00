rule run_download:
    localrule: True
    input:
        session.inputs("download"),
    output:
        marker("download"),
    script:
        "../scripts/run_download.py"


rule run_weights:
    localrule: True
    input:
        session.inputs("weights"),
    output:
        marker("weights"),
    script:
        "../scripts/run_weights.py"


rule run_environment:
    localrule: True
    input:
        session.inputs("environment"),
    output:
        marker("environment"),
    script:
        "../scripts/run_environment.py"
