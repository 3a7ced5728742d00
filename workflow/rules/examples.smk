rule run_examples:
    localrule: True
    input:
        session.inputs("examples"),
    output:
        marker("examples"),
    threads: 8
    script:
        "../scripts/run_examples.py"
