"""The config, and the cells and jobs that it declares."""

import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from mmices.config.loading import load_config
from mmices.errors import InputError
from mmices.targets.catalogue import find_targets
from mmices.targets.published import key_of, printed
from mmices.workflow.forecast import forecast
from mmices.workflow.requests import make_plan
from tests.project import GPU_RULES

GRID = "{models: [copy-last], datasets: [scenes], methods: [mmices], shots: [4]"


def loaded(text):
    Path("my.yaml").write_bytes(text.encode())
    return load_config([Path("my.yaml")])


@pytest.mark.parametrize("number", [1, 2, 3, *range(8, 24)])
def test_a_result_table_declares_exactly_the_papers_cells(number):
    [target] = find_targets(load_config(), [f"table{number}"])
    assert sorted(key_of(row.label) for row in target.rows) == sorted(
        key for key, tables in printed().items() if target.name in tables
    )


def test_fields_that_cannot_matter_are_dropped():
    [target] = find_targets(load_config(), ["table18"])
    assert len(target.cells) == 4 * (5 * 5 + 4 + 4)  # per dataset: five seeds of random at five shot counts


def test_the_papers_tables_for_one_model_or_a_new_one():
    config = loaded("paper: {models: [smolvlm-256m], datasets: [scenes], shots: [2], seeds: [7], ablation_seeds: [7]}")
    targets = find_targets(config, ["all"])
    assert {(cell.model, cell.view.dataset) for target in targets for cell in target.cells} == {
        ("smolvlm-256m", "scenes")
    }
    assert len(targets) == 36  # all but the probe and the drafts' table
    [third] = find_targets(loaded("paper: {models: [of-9b, of-3b-i, smolvlm-256m]}"), ["table3"])
    assert {cell.model for cell in third.cells} == {"of-9b", "smolvlm-256m"}


@pytest.mark.slow
def test_the_whole_paper_is_at_most_200_cluster_jobs_that_all_wait_for_the_checks(project, capsys):
    project.config = {}
    project.run("all", options=["--dag"])
    dot = capsys.readouterr().out
    rules = dict(re.findall(r'(\d+)\[label = "(\w+)', dot))
    inputs = {job: set() for job in rules}
    for start, end in re.findall(r"(\d+) -> (\d+)", dot):
        inputs[end].add(start)

    @cache
    def earlier(job):
        return inputs[job].union(*map(earlier, inputs[job]))

    gpu = [job for job, rule in rules.items() if rule in GPU_RULES]
    checks = {job for job, rule in rules.items() if rule == "read_dataset" or rule.startswith("check_")}
    assert 50 < len(gpu) <= 200
    assert len(checks) == 4 + 4 + 4 + 7
    of_models = {job for job in checks if rules[job] == "check_model"}
    for job in gpu:
        assert checks - of_models <= earlier(job)
        assert len(of_models & earlier(job)) == (rules[job] != "extract_features")
    assert f"Jobs       {len(gpu)} on a GPU" in forecast(project.plan("all"))
    assert not Path("results").exists()


def test_a_table_plans_only_its_own_cells_and_data():
    plan = make_plan(load_config(), ["table22"])
    counts = Counter((cell.method, cell.draft_shots) for cell in plan.pending_cells)
    # Random has a fifth shot count, 0, which the table does not show but one row drafts with.
    assert counts == {("random", None): 5, ("rices", None): 4, **{("mmices", shots): 4 for shots in (0, 4, 8, 16, 32)}}
    assert (plan.models, [view.name for view in plan.views]) == (["of-9b"], ["coco"])
    assert not list(Path().iterdir())


def test_planning_imports_no_heavy_library():
    code = (
        "import sys, mmices.cli, mmices.workflow.session as s; list(s.make_plan(s.load_config(), ['all']).outdated());"
        "print(sorted({'torch', 'transformers', 'mlflow', 'faiss', 'snakemake', 'matplotlib'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_yaml_as_people_write_it():
    config = loaded(
        "\ufeffmodels:\r\nexperiments:\r\n"
        "  007: {models: copy-last, datasets: [no], methods: rices, shots: ['4', 04, 010]}\r\n"
        "datasets:\r\n  no: {task: vqa, support: my data\\a.csv, queries: ~/b.csv}\r\n"
    )
    assert config.experiments["007"].shots == (4, 10)
    assert (config.datasets["no"].support, config.datasets["no"].queries) == (
        Path("my data/a.csv"),
        Path.home() / "b.csv",
    )
    assert "of-3b" in config.models


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("experimnets: {}", "my.yaml: unknown key 'experimnets'; did you mean 'experiments'"),
        (f"experiments: {{x: {GRID}, seed: 1}}}}", "my.yaml: experiments.x: unknown key 'seed'; did you mean 'seeds'"),
        ("models: {of-3b: {dtpye: float32}}", "models.of-3b: unknown key 'dtpye'"),
        ("models: {m: {path: x}}", "models.m: give family"),
        ("datasets: {d: {task: vqa, support: a}}", "datasets.d: give support and queries"),
        ("datasets: {gqa: {metric: exakt}}", "datasets.gqa.metric: unknown name 'exakt'; did you mean 'exact'"),
        ("methods: {m: {base: ricse}}", "methods.m.base: unknown name 'ricse'; did you mean 'rices'"),
        (f"experiments: {{x: {GRID}, settings: no-demo-image}}}}", "x.settings: unknown name 'no-demo-image'"),
        ("paper: {models: [of9b]}", "paper.models: unknown name 'of9b'; did you mean 'of-9b'"),
        ("paper: {shots: [-1]}", "my.yaml: paper.shots: Input should be greater than or equal to 0, not '-1'$"),
        ("paper: {k: 1}\npaper: {k: 2}", "line 2: the key 'paper' stands twice"),
        ("paper:\n\tk: 1", "my.yaml, line 2"),
        ("models: {of-3b: {template: {vqa: {example: '{question}'}}}}", "an example has {image}"),
        (f"experiments: {{a/b: {GRID}}}}}", "part of file names"),
        (f"experiments: {{table1: {GRID}}}}}", "taken by a built-in target"),
        (f"experiments: {{x: {GRID}, k: [3]}}}}", r"k \(3\) is below the number of shots \(4\)"),
        (
            f"experiments: {{x: {GRID}, k: {list(range(4, 304))}, seeds: {list(range(300))}}}}}",
            "over the limit of 50,000",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_config_is_refused_by_key(text, message):
    with pytest.raises(InputError, match=message):
        find_targets(loaded(text), ["x"])
