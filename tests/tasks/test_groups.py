"""Groups, several images per example, `operators`, VL-ICL's protocols, and a user's own setting."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageOps

from mmices.datasets.examples import Examples
from mmices.errors import InputError
from mmices.reporting.samples import read_samples
from mmices.selection.method import Problem
from mmices.selection.methods import METHODS
from mmices.selection.pool import Pool, Space, unit
from tests.project import table, write_dataset, write_lines


def samples(pattern="*"):
    return [one for file in Path("results/scores").glob(pattern) for one in read_samples(file).values()]


@pytest.mark.parametrize("name", METHODS)
def test_each_method_chooses_in_a_group_as_if_there_were_no_other(name):
    rng = np.random.default_rng(0)
    vectors = {kind: unit(rng.standard_normal((66, 8))) for kind in ("image", "text", "answered", "cross")}
    groups = rng.integers(3, size=66)
    classes = rng.integers(2, size=66)

    def choose(rows, queries, **grouped):
        spaces = {kind: Space(one[rows], np.arange(len(rows)), one, queries) for kind, one in vectors.items()}
        forbidden = [np.flatnonzero(rows == query - 60) for query in queries]
        pool = Pool(np.arange(len(rows)), list(map(str, queries)), forbidden, classes=classes[rows], **grouped)
        return rows[METHODS[name].choose(Problem(pool, 4, spaces, 9, 0))]

    together = choose(np.arange(60), np.arange(60, 66), groups=groups[:60], query_groups=groups[60:])
    for query in range(60, 66):
        [alone] = choose(np.flatnonzero(groups[:60] == groups[query]), np.array([query]))
        assert together[query - 60].tolist() == alone.tolist()


def test_operators_shows_each_query_its_own_rule(project):
    Path("selector.py").write_text("def pick(query, support, shots, rng): return range(len(support))")
    project.config["methods"] = {"first": {"function": "selector.py:pick", "features": []}}
    project.experiment.update(models=["copy-last"], datasets=["operators"], methods=["random", "first"], shots=[3])
    project.run()
    records = project.predictions()
    assert len(records) == 120
    for record in records:
        rule, first, second = record["query_id"].replace("_", "-").split("-")
        sign = {"add": "+", "subtract": "-", "multiply": "*"}[rule]
        assert record["answers"] == [str(eval(first + sign + second))]
        assert all(demo.startswith(rule) and demo != record["query_id"] for demo in record["demo_ids"])
    assert "too" not in Path("results/tables/try.md").read_text(), "a pair passed for a copy of another"

    project.experiment.update(methods=["random"], shots=[81])
    with pytest.raises(InputError, match="only 80 in the group of query"):
        project.run()


def test_several_images_per_example(project):
    pairs = {"train.jsonl": [(0, 1), (2, 3), (4, 12), (5, 6), (7, 8)], "test.jsonl": [(12, 13), (13, 14), (9, 10)]}
    for name, shown in pairs.items():
        rows = [
            {"id": f"{a}+{b}", "image": [f"{a}.png", f"{b}.png"], "question": "Same?", "answers": "no"}
            for a, b in shown
        ]
        write_lines(name, rows)
    project.experiment.update(methods=["rices"], settings=["standard", "blank-demo-images"], shots=[4])
    project.run("try", "report")
    assert all(sample.text.count("<image><image>Question") == 5 for sample in samples())
    records = {one["query_id"]: one for one in project.predictions()}
    assert "4+12" not in records["12+13"]["demo_ids"]
    assert records["9+10"]["image"] == ["photos/9.png", "photos/10.png"]

    [file] = Path("results/work/examples").glob("*.parquet")
    queries = Examples(file).queries
    clusters = dict(zip(queries["id"].to_pylist(), queries["cluster"].to_pylist(), strict=True))
    assert clusters["12+13"] == clusters["13+14"] != clusters["9+10"]

    from mmices import embed_images

    vectors = embed_images([f"photos/{number}.png" for number in range(15)], project.config["encoders"]["image"])
    joint = {f"{a}+{b}": unit((vectors[a] + vectors[b])[None])[0] for shown in pairs.values() for a, b in shown}
    nearest = sorted(list(joint)[:5], key=lambda name: joint[name] @ joint["9+10"])
    assert records["9+10"]["demo_ids"] == nearest[-4:]


def test_a_users_setting_is_paired_with_standard(project):
    Path("perturb.py").write_text(
        "from PIL import ImageOps\n"
        "def flip(demonstration, rng):\n"
        "    images = [ImageOps.mirror(image.open()) for image in demonstration.images]\n"
        "    return demonstration.replace(images=images, answer=str(rng.integers(1000)))\n"
    )
    project.config["settings"] = {"Flipped": {"function": "perturb.py:flip"}}
    project.experiment.update(methods=["rices"], settings=["standard", "Flipped"], seeds=[0, 1])
    project.run()
    assert [(row["setting"], row["seeds"], row["baseline"], row["changed"]) for row in table()] == [
        ("standard", "1", "", "0.0"),
        ("Flipped", "2", "standard", "100.0"),
    ]
    for plain, flipped, other in zip(*map(samples, ["*rices_2*", "*seed0*", "*seed1*"]), strict=True):
        [before], [after] = plain.demonstrations[0].images, flipped.demonstrations[0].images
        assert ImageOps.mirror(before.open()).tobytes() == after.open().tobytes() != before.open().tobytes()
        assert flipped.text != other.text

    Path("perturb.py").write_text("def flip(demonstration, rng):\n    demonstration.answer = 'no'\n")
    with pytest.raises(InputError, match=r"perturb.py:flip, on the demonstration '.*': return the demonstration"):
        project.run()


def vl_icl(project, name, support, queries, **experiment):
    write_dataset(support_images=30)
    Path(name).mkdir()
    Path(name, "support.json").write_text(json.dumps(support))
    Path(name, "query.json").write_text(json.dumps(queries))
    project.config["datasets"]["mine"] = {"layout": "vl-icl", "path": ".", "name": name}
    project.experiment.update(experiment)
    project.run()
    return samples()


def row(number, answer, images=1, **more):
    shown = [f"photos/{number + place}.png" for place in range(images)]
    return {"id": f"n{number}", "image": shown, "question": "What?", "answer": answer, **more}


@pytest.mark.parametrize(("name", "images"), [("operator_induction", 1), ("operator_induction_interleaved", 2)])
def test_vl_icl_operators_show_the_answer_for_the_querys_operator(project, name, images):
    support = [row(number, [1, -2, 3], images) for number in range(3)]
    queries = [row(3, answer, images, operator=sign, id=sign) for sign, answer in zip("+-x", (1, -2, 3), strict=True)]
    for sample in vl_icl(project, name, support, queries, models=["copy-last"], shots=[3]):
        assert [one.answer for one in sample.demonstrations] == sample.answers * 3
    assert (table()[0]["metric"], table()[0]["mean"]) == ("vl-icl", "66.6667")
    project.config["datasets"]["mine"]["metric"] = "exact"
    project.run()
    assert table()[0]["mean"] == "100.0"


@pytest.mark.parametrize("name", ["clevr", "textocr"])
def test_vl_icl_has_one_turn_no_instruction_and_a_true_zero_shot(project, chat_models, name):
    project.config["models"]["chat"] = {"family": "transformers", "path": str(chat_models("llava"))}
    found = vl_icl(project, name, [row(0, 4)], [row(5, 2, box=[1, 2])], models=["tiny", "chat"], shots=[0, 1])
    texts = {sample.text for sample in found}
    assert "<image>Question:What? Short answer:" in texts
    assert "u:<image>What?\nAnswer: 4\n\n<image>What?\nAnswer:<end_of_utterance>\na:" in texts


def test_open_mi_has_two_way_episodes(project):
    names = ["blicket", "dax", "perpo", "shously", "slation"]
    own = {name: {"images": [f"photos/{5 * n + place}.png" for place in range(5)]} for n, name in enumerate(names)}
    queries = [row(25 + number, names[number % 5], classes=names, support=own) for number in range(8)]
    options = {"models": ["copy-last"], "methods": ["random", "rices"], "shots": [2], "seeds": [0, 1]}
    for sample in vl_icl(project, "open_mi", [], queries, **options):
        assert len(sample.demonstrations) == 4 and {one.question for one in sample.demonstrations} == {"This is a"}
        assert len({*sample.answers, *(one.answer for one in sample.demonstrations)}) <= 2
    drawn = samples("*random*")
    for sample in drawn:
        first, second = (one.answer for one in sample.demonstrations[:2])
        wanted = [own[name]["images"][place] for place in range(2) for name in (first, second)]
        assert [one.images[0].path for one in sample.demonstrations] == wanted
        assert first != second and sample.expected in (first, second)
    assert {one.demonstrations[0].answer == one.expected for one in drawn} == {True, False}
    assert "a shot is 2 demonstrations" in Path("results/tables/try.md").read_text()
    project.experiment["shots"] = [6]
    with pytest.raises(InputError, match="only 10 in the group"):
        project.run()


def test_matching_mi_shows_whole_records(project):
    support = [{"same": row(4 * n, "Yes", 2), "diff": row(4 * n + 2, "No", 2)} for n in range(5)]
    for sample in vl_icl(project, "matching_mi", support, [row(n, "No", 2) for n in (22, 24, 26)], shots=[3]):
        assert [one.answer for one in sample.demonstrations] == ["Yes", "No"] * 3
        numbers = [int(Path(image.path).stem) for one in sample.demonstrations for image in one.images]
        assert (np.diff(np.reshape(numbers, (3, 4))) == 1).all() and len(set(numbers)) == 12


def test_a_bad_vl_icl_file_is_named(project):
    with pytest.raises(
        InputError, match=r"open_mi/query.json, item 1 is not in the 'vl-icl' layout: the key 'classes'"
    ):
        vl_icl(project, "open_mi", [], [row(0, "dax")])
