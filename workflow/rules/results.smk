from mmices.targets.paper import DESCRIPTIVE_TABLES

DESCRIPTIONS = "|".join(DESCRIPTIVE_TABLES)  # of models, data and prompts, which compare nothing


rule check_metric:
    """The dataset's metric, once it is found to work here."""
    localrule: True
    input:
        examples=find.examples,
    output:
        metric="results/work/metrics/{dataset}.{fingerprint}.json",
    params:
        dataset=find.dataset_options,
        downloads=find.configured("downloads"),
        code=find.scores_code,
    log:
        "logs/check_metric/{dataset}.{fingerprint}.log",
    script:
        "../scripts/check_metric.py"


rule score:
    """One cell: a model, dataset, method, setting, shot count and seed."""
    localrule: True
    input:
        unpack(find.answers),  # the shards of its batch
        prompts=find.prompt_file,
        metric=find.metric,
    output:
        generations="results/generations/{cell}.{fingerprint}.parquet",
        scores="results/scores/{cell}.{fingerprint}.parquet",
    params:
        arguments=find.scoring,
        code=find.scores_code,
    priority: 1
    log:
        "logs/score/{cell}.{fingerprint}.log",
    script:
        "../scripts/score.py"


rule draw_table:
    """A table of scores."""
    wildcard_constraints:
        target=rf"(?!({DESCRIPTIONS})\.(csv|md|tex|json)$)[^/]+(?<!\.comparisons)",
    localrule: True
    input:
        results=find.drawn_from("tables/{target}.json"),
        logged=find.logged_with_file,
    output:
        csv=report("results/tables/{target}.csv", category="Tables"),
        markdown="results/tables/{target}.md",
        latex="results/tables/{target}.tex",
        comparisons="results/tables/{target}.comparisons.csv",
        sources="results/work/drawn/tables/{target}.json",
    params:
        drawing=find.drawing("tables/{target}.json"),
        code=find.code("reporting"),
    priority: 1
    log:
        "logs/draw_table/{target}.log",
    script:
        "../scripts/draw.py"


use rule draw_table as draw_description with:
    wildcard_constraints:
        target=DESCRIPTIONS,
    output:
        csv=report("results/tables/{target}.csv", category="Tables"),
        markdown="results/tables/{target}.md",
        latex="results/tables/{target}.tex",
        sources="results/work/drawn/tables/{target}.json",
    log:
        "logs/draw_description/{target}.log",


rule draw_figure:
    localrule: True
    input:
        results=find.drawn_from("figures/{target}.json"),
        logged=find.logged_with_file,
    output:
        pdf="results/figures/{target}.pdf",
        png=report("results/figures/{target}.png", category="Figures"),
        sources="results/work/drawn/figures/{target}.json",
    params:
        drawing=find.drawing("figures/{target}.json"),
        code=find.code("reporting"),
    priority: 1
    log:
        "logs/draw_figure/{target}.log",
    script:
        "../scripts/draw.py"


rule draw_report:
    localrule: True
    input:
        results=find.drawn_from("report.json"),
    output:
        page="results/report.html",
        sources="results/work/drawn/report.json",
    params:
        drawing=find.drawing("report.json"),
        code=find.code("reporting"),
    log:
        "logs/draw_report.log",
    script:
        "../scripts/draw.py"


rule log_to_mlflow:
    """A run per cell and per curve. The output lists the runs that each target shows."""
    localrule: True
    input:
        scores=find.tracked_scores,
    output:
        logged="results/work/logged/{model}.json",
    params:
        arguments=find.tracking,
    priority: 1
    log:
        "logs/log_to_mlflow/{model}.log",
    script:
        "../scripts/log_to_mlflow.py"
