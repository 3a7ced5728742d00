"""Which edits and upgrades cost stored answers, and `adopt`. There are 12 prompts."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from mmices import source
from mmices.backends.backend import backends
from mmices.backends.engines import fast
from mmices.engine.sequence import Generation
from mmices.errors import InputError
from mmices.files import digest
from mmices.inference import stage
from mmices.models.family import families
from mmices.store import arithmetic
from mmices.workflow import code
from mmices.workflow.forecast import forecast
from tests.needs import ROOT
from tests.project import GPU_RULES, stored_predictions, table

STORED = [(family, backends()[name]) for family in families().values() for name in family.backends.values()]
STORED = [(family, backend) for family, backend in STORED if backend.stored]


@pytest.fixture
def edit(monkeypatch, tmp_path_factory):
    """Edits a copy of the package, which is the one that is fingerprinted. The code that runs stays the same."""
    copy = tmp_path_factory.mktemp("code") / "src/mmices"
    shutil.copytree(source.PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "envs", copy.parents[1] / "envs")
    for module in (source, arithmetic, code):
        monkeypatch.setattr(module, "PACKAGE", copy)

    def change(name, old="", new="\nCHANGED = 1\n"):
        text = (copy / name).read_text()
        assert old in text
        (copy / name).write_text(text.replace(old, new) if old else text + new)

    return change


@pytest.fixture
def done(project, edit):
    project.experiment["methods"] = ["random", "rices"]
    assert project.computed_by() == 12
    return project


@pytest.mark.parametrize(("family", "backend"), STORED, ids=lambda record: record.name)
def test_the_released_arithmetic_is_todays(family, backend):
    name = f"{family.name}/{backend.name}"
    now = digest(arithmetic.source_digests(family, backend))
    assert json.loads(arithmetic.RELEASED.read_text()).get(name, {}).get("source") == now, (
        f"The source behind {name} has changed. In {arithmetic.RELEASED}, set its `source` to {now}. "
        "Unless the goldens and test_upgrade.py show that its answers are the same, raise its `version` too."
    )


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_fingerprints_are_equal_on_every_python(version):
    found = [*Path.home().glob(f".pyenv/versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    if not found[0]:
        pytest.skip(f"needs Python {version}")
    script = (
        "from mmices.source import PACKAGE, file_digest;"
        "print(*(file_digest(file) for file in sorted(PACKAGE.rglob('*.py'))))"
    )
    theirs = subprocess.check_output([found[0], "-B", "-c", script], env={"PYTHONPATH": str(ROOT / "src")}, text=True)
    assert theirs.split() == [source.file_digest(file) for file in sorted(source.PACKAGE.rglob("*.py"))]


def test_comments_annotations_and_messages_cost_nothing(done, edit):
    edit("engine/beam.py", "Beam search", "A search")
    edit("engine/beam.py", new="\n# a remark\n")
    edit("engine/beam.py", "limits: Ints", "limits: np.ndarray")
    edit("engine/sequence.py", "the model's output is not a number in {dtype}", "there is a NaN")
    edit("models/text/prompter.py", "Use fewer shots", "Take fewer shots")
    edit("models/families/baseline.py")
    edit("models/text/idefics.py")
    edit("models/networks/decoder_only.py")
    edit("models/families/transformers.py", '"llava": "llama"', '"llava": "llama", "another": "llama"')
    assert not done.run()


def test_edits_beside_the_arithmetic_cost_no_prediction(done, edit):
    edit("metrics/vqa.py")
    assert not done.run() & GPU_RULES
    for name in ("selection/methods.py", "models/model.py", "models/families/open_flamingo.py", "inference/stage.py"):
        edit(name)
    assert done.computed_by() == 0
    assert {"select", "infer"} <= set(done.ran)


def test_a_module_that_the_arithmetic_newly_imports_is_part_of_it(edit):
    family, backend = families()["idefics"], backends()["fast"]
    (source.PACKAGE / "engine/helper.py").write_text("SCALE = 1\n")
    edit("engine/beam.py", new="\ndef later():\n    from mmices.engine import helper\n")
    before = arithmetic.arithmetic_of(family, backend)
    edit("engine/helper.py", "1", "2")
    assert arithmetic.arithmetic_of(family, backend).changes_since(before) == ["mmices changed in engine/helper.py"]


def test_an_edit_to_the_arithmetic_is_never_served_old_answers_and_undoing_it_is_free(done, edit):
    edit("engine/beam.py")
    assert {row["stale"] for row in done.predictions()} == {True}
    notice = forecast(done.plan()).split("\n\n")[1]
    assert re.search(
        r"12 stored answers.*mmices changed in engine/beam.py.*12 prompts again.*`mmices adopt try`", notice
    )
    assert done.computed_by() == 12
    edit("engine/beam.py", "\nCHANGED = 1\n", "")
    assert done.computed_by() == 0


def test_adopt_keeps_the_answers_through_one_change_after_another(done, edit, capsys):
    before = done.predictions()
    for name in ("engine/beam.py", "engine/fusion.py"):
        edit(name)
        assert done.computed_by("adopt", "try") == 0
        assert "infer" not in done.ran
        assert re.search(r"tiny: kept the 12 answers .* Of 12 answered anew, 12 are equal", capsys.readouterr().out)
        assert "adopt" not in forecast(done.plan())
        assert done.computed_by() == 0
        assert done.predictions() == before
    done.run("adopt", "try")
    assert "no stored answers are waiting" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda one: Generation(one.tokens[::-1], one.log_probability), "answered anew differ"),
        (lambda one: Generation(one.tokens, one.log_probability - 0.05), "log-probabilities have moved"),
    ],
    ids=["tokens", "probabilities"],
)
def test_adopt_refuses_answers_that_the_edit_changes(done, edit, monkeypatch, change, message):
    generate = fast.generate
    edit("engine/beam.py")

    def changed(*given, **options):
        return ([(index, change(one)) for index, one in batch] for batch in generate(*given, **options))

    monkeypatch.setattr(fast, "generate", changed)
    with pytest.raises(InputError, match=message):
        done.run("adopt", "try")
    assert done.computed_by() == 12


def test_adopt_refuses_a_sample_that_is_too_small(done, edit):
    edit("engine/beam.py")
    done.experiment["max_queries"] = 1
    with pytest.raises(InputError, match="has only 2 of their prompts"):
        done.run("adopt", "try")


def test_a_new_library_is_named_before_the_run(done, monkeypatch, request, capsys):
    version = source.metadata.version
    monkeypatch.setattr(source.metadata, "version", lambda name: "99" if name == "open_clip_torch" else version(name))
    source.library_versions.cache_clear()
    request.addfinalizer(source.library_versions.cache_clear)
    capsys.readouterr()
    done.run(options=["--dry-run"])
    assert f"open_clip_torch went from {version('open_clip_torch')} to 99" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("file", "after", "refusing"),
    [
        ("engine/beam.py", "write_batch", "infer"),
        ("selection/ranking.py", "read_dataset", "select"),
        ("features/clip.py", "read_dataset", "extract_features"),
        ("metrics/vqa.py", "infer", "score"),
    ],
)
def test_a_job_refuses_code_that_was_edited_while_it_waited(project, edit, file, after, refusing):
    project.experiment["methods"] = ["rices"]
    project.after[after] = lambda: edit(file)
    with pytest.raises(InputError, match="changed after this run was planned"):
        project.run()
    assert project.ran[-1] == refusing
    assert stored_predictions() == (6 if refusing == "score" else 0)
    project.after.clear()
    edit(file, "\nCHANGED = 1\n", "")
    project.run()
    assert table()


def test_an_edit_that_is_undone_while_the_model_loads_stores_nothing(project, edit, monkeypatch):
    encode = stage.encode_unanswered

    def edit_and_undo(*given):
        edit("engine/beam.py")
        encode(*given)
        edit("engine/beam.py", "\nCHANGED = 1\n", "")

    monkeypatch.setattr(stage, "encode_unanswered", edit_and_undo)
    with pytest.raises(InputError, match=r"beam\.py changed"):
        project.run()
    assert stored_predictions() == 0
