rule check_scoring:
    localrule: True
    input:
        session.inputs("check_scoring"),
    output:
        marker("check_scoring"),
    script:
        "../scripts/run_check_scoring.py"


rule score:
    localrule: True
    input:
        session.inputs("score"),
    output:
        marker("score"),
    priority: 1
    script:
        "../scripts/run_score.py"


rule draw:
    localrule: True
    input:
        session.inputs("draw"),
    output:
        marker("draw"),
    priority: 1
    script:
        "../scripts/run_draw.py"


rule track:
    localrule: True
    input:
        session.inputs("track"),
    output:
        marker("track"),
    priority: 1
    script:
        "../scripts/run_track.py"
