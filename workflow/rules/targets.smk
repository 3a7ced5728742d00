# Any other name or file ends here, where planning answers with the target that was probably meant.
rule unknown_target:
    input:
        session.goal,
    output:
        "{name,(?!results/work/).+}",


# Targets are data. The session plans the jobs that the named ones still need, all together.
for target in session.target_names():

    rule:
        name:
            target
        localrule: True
        input:
            session.goal,
