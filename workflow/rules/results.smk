rule run_check_scoring:
    localrule: True
    input:
        session.inputs("check_scoring"),
    output:
        marker("check_scoring"),
    script:
        "../scripts/run_check_scoring.py"


rule run_score:
    localrule: True
    input:
        session.inputs("score"),
    output:
        marker("score"),
    priority: 1
    script:
        "../scripts/run_score.py"


rule run_draw:
    localrule: True
    input:
        session.inputs("draw"),
    output:
        marker("draw"),
    priority: 1
    script:
        "../scripts/run_draw.py"


rule run_track:
    localrule: True
    input:
        session.inputs("track"),
    output:
        marker("track"),
    priority: 1
    script:
        "../scripts/run_track.py"
