# Any other name ends here, where planning answers with the target that was probably meant.
rule unknown_target:
    input:
        find.target("unknown"),
    output:
        "{name,(?!/|results/|logs/).+}",


# A name for each experiment, table and figure, and for `all`, `report`, `verify` and `adopt`.
for name in session.target_names():

    rule:
        name:
            name
        localrule: True
        input:
            find.target(name),
