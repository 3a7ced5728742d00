"""Per-class, answer-based and cross-modal selection against brute force, and other encoders."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers as hf
from PIL import Image

import mmices
from mmices.errors import InputError
from mmices.selection.method import Problem
from mmices.selection.methods import METHODS
from mmices.selection.pool import Pool, Space
from tests.project import read_lines, table, write_lines


def problem(seed, shots, classes, one_per_image=False, queries=6):
    rng = np.random.default_rng(seed)
    images = np.r_[np.arange(25), rng.integers(25, size=35)]
    labels = np.unique((classes * rng.random(60) ** 2).astype(int), return_inverse=True)[1]
    forbidden = [np.flatnonzero(images == query % 25) for query in range(queries)]
    pool = Pool(images, list(map(str, range(queries))), forbidden, one_per_image, classes=labels)
    space = Space(rng.standard_normal((25, 5)), images, rng.standard_normal((queries, 5)), np.arange(queries))
    return Problem(pool, shots, {"image": space}, None, seed)


@pytest.mark.parametrize("one_per_image", [False, True])
@pytest.mark.parametrize(("shots", "classes"), [(3, 9), (8, 3), (22, 7)])
def test_rices_per_class_equals_brute_force(shots, classes, one_per_image):
    given = problem(shots, shots, classes, one_per_image)
    pool = given.pool
    for query, chosen in enumerate(METHODS["rices-per-class"].choose(given).tolist()):
        vectors = given.image.vectors[pool.images]
        scores = (vectors * given.image.query(query)).sum(1) / np.linalg.norm(vectors, axis=1)
        left = [row for row in sorted(range(60), key=lambda row: -scores[row]) if row not in pool.forbidden[query]]
        if one_per_image:
            left = [row for place, row in enumerate(left) if pool.images[row] not in pool.images[left[:place]]]
        wanted = []
        while left:
            wanted += [row for place, row in enumerate(left) if pool.classes[row] not in pool.classes[left[:place]]]
            left = [row for row in left if row not in wanted]
        assert chosen == wanted[:shots]


@pytest.mark.parametrize(("shots", "classes"), [(3, 9), (8, 3), (40, 7)])
def test_per_class_takes_whole_rounds_and_fewer_shots_are_a_prefix(shots, classes):
    given = problem(0, shots, classes)
    chosen = METHODS["per-class"].choose(given)
    for query, rows in enumerate(chosen.tolist()):
        left = set(range(60)) - set(given.pool.forbidden[query])
        while rows:
            open_classes = set(given.pool.classes[list(left)])
            taken, rows = rows[: len(open_classes)], rows[len(open_classes) :]
            assert len(set(given.pool.classes[taken])) == len(taken) and left >= set(taken)
            left -= set(taken)
    assert (METHODS["per-class"].choose(problem(0, 2, classes)) == chosen[:, :2]).all()


def test_per_class_is_uniform_over_classes_whatever_their_sizes():
    given = problem(1, 1, 4, queries=2000)
    counts = np.bincount(given.pool.classes[METHODS["per-class"].choose(given)[:, 0]])
    assert counts == pytest.approx([500] * 4, abs=70)


def nearest(support, query, rows, count=2):
    scores = np.round(support.astype(np.float64) @ query, 5)
    ranked = sorted(range(len(rows)), key=lambda row: (-scores[row], rows[row]["id"]))
    return [rows[row]["id"] for row in ranked[:count]][::-1]


def test_drafted_and_true_answers_equal_brute_force(project, text_encoder):
    project.experiment.update(models=["copy-last"], methods=["rices", "drafted-answer", "oracle-answer"], shots=[2, 4])
    project.run()
    rows = read_lines("train.jsonl")
    support = mmices.embed_texts([f"{row['question']} {row['answers']}" for row in rows], str(text_encoder))
    records = project.predictions()
    drafts = {one["query_id"]: one["prediction"] for one in records if (one["method"], one["shots"]) == ("rices", 4)}
    assert sum(drafts[one["query_id"]] != one["answers"][0] for one in records) > 0
    for one in (one for one in records if one["method"] != "rices"):
        answer = one["answers"][0] if one["method"] == "oracle-answer" else drafts[one["query_id"]]
        [query] = mmices.embed_texts([f"{one['question']} {answer}"], str(text_encoder))
        assert one["demo_ids"] == nearest(support, query, rows, one["shots"])
    assert [row["oracle"] for row in table()] == ["False"] * 4 + ["True"] * 2
    assert "True answer (oracle) is an oracle" in Path("results/tables/try.md").read_text()

    write_lines(
        "test.jsonl", [{key: row[key] for key in ("id", "image", "question")} for row in read_lines("test.jsonl")]
    )
    with pytest.raises(InputError, match="'oracle-answer' chooses by the true answer"):
        project.run()


def test_image_to_text_equals_brute_force_and_captions_need_no_draft(project, clip_with_text):
    import open_clip

    project.config["encoders"]["image"] = str(clip_with_text)
    project.config["datasets"]["mine"] |= {"task": "caption", "metric": "exact"}
    project.experiment.update(models=["copy-last"], methods=["image-to-text"])
    assert "write_drafts" not in project.run()
    clip, _, preprocess = open_clip.create_model_and_transforms(f"local-dir:{clip_with_text}")
    rows = read_lines("train.jsonl")[::2]
    with torch.no_grad():
        support = clip.eval().encode_text(open_clip.tokenize([row["captions"][0] for row in rows]), normalize=True)
        for one in project.predictions():
            query = clip.encode_image(preprocess(Image.open(one["image"]))[None], normalize=True)[0]
            assert one["demo_ids"] == nearest(support.numpy(), query.numpy(), rows)


@pytest.mark.parametrize("kind", ["dinov2", "classifier"])
def test_an_image_encoder_from_transformers(project, kind):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    torch.manual_seed(0)
    model = (
        hf.Dinov2Model(hf.Dinov2Config(**sizes))
        if kind == "dinov2"
        else hf.ViTForImageClassification(hf.ViTConfig(**sizes))
    )
    processor = hf.ViTImageProcessor(size={"height": 32, "width": 32})
    model.save_pretrained("encoder")
    processor.save_pretrained("encoder")
    files = ["photos/0.png", "photos/1.png"]
    with torch.no_grad():
        output = model.base_model.eval()(**processor(list(map(Image.open, files)), return_tensors="pt"))
    wanted = torch.nn.functional.normalize(output.last_hidden_state[:, 0])
    assert mmices.embed_images(files, str(Path("encoder").absolute())) == pytest.approx(wanted.numpy(), abs=1e-5)

    project.experiment.update(models=["copy-last"], methods=["image-to-text"], encoders={"image": "encoder"})
    with pytest.raises(InputError, match="needs an image encoder with a text tower"):
        project.run()


@pytest.mark.slow
def test_dinov2_with_its_real_weights(project):
    project.experiment.update(models=["copy-last"], methods=["rices"], encoders={"image": "facebook/dinov2-small"})
    project.run()
    rows = read_lines("train.jsonl")
    processor = hf.AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    model = hf.AutoModel.from_pretrained("facebook/dinov2-small")
    with torch.no_grad():
        images = [Image.open(f"photos/{number}.png") for number in range(15)]
        vectors = torch.nn.functional.normalize(model(**processor(images, return_tensors="pt")).pooler_output).numpy()
    for one in project.predictions():
        assert one["demo_ids"] == nearest(vectors[:12].repeat(2, 0), vectors[int(Path(one["image"]).stem)], rows)


@pytest.fixture
def own_vectors(project):
    rows = read_lines("train.jsonl") + read_lines("test.jsonl")
    project.experiment.update(
        models=["copy-last"], methods=["rices", "mmices"], k=[4, 8], encoders={"image": "own.parquet"}
    )
    return [row["id"] for row in rows], np.random.default_rng(0).standard_normal((len(rows), 6))


def test_a_users_own_vectors(project, own_vectors):
    ids, vectors = own_vectors
    pq.write_table(pa.table({" ID": ids[::-1], "Vector": vectors[::-1].tolist()}), "own.parquet")
    project.run()
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    for one in project.predictions():
        found = nearest(units[:24], units[ids.index(one["query_id"])], read_lines("train.jsonl"), one["k"] or 2)
        assert one["demo_ids"] == found if one["method"] == "rices" else set(one["demo_ids"]) < set(found)
    project.experiment["k"] = [4, 6]
    assert "extract_features" not in project.run()
    pq.write_table(pa.table({"id": ids, "vector": (-vectors[::-1]).tolist()}), "own.parquet")
    assert "select" in project.run()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ids, vectors: {"id": ids[1:], "vector": vectors[1:]}, "own.parquet has no vector for the id '0-0'"),
        (lambda ids, vectors: {"id": ids, "vector": [*vectors[:-1], [1.0]]}, "row 30: its vector has 1 numbers"),
        (lambda ids, vectors: {"id": ids, "vector": [[np.nan] * 6, *vectors[1:]]}, "row 1: a vector must be finite"),
        (lambda ids, vectors: {"id": [*ids, ids[0]], "vector": [*vectors, vectors[0]]}, "row 31: duplicate id '0-0'"),
        (lambda ids, vectors: {"id": ids, "embedding": vectors}, "no column named 'vector'"),
        (lambda ids, vectors: {"id": ids, "vector": list(map(json.dumps, vectors))}, "lists of numbers"),
    ],
)
def test_bad_vectors_are_named_before_any_gpu_job(project, own_vectors, change, message):
    pq.write_table(pa.table(change(own_vectors[0], own_vectors[1].tolist())), "own.parquet")
    with pytest.raises(InputError, match=message):
        project.run()
    assert "extract_features" not in project.ran


def test_a_users_selector_sees_the_querys_image_and_every_column(project):
    write_lines("train.jsonl", [row | {"Age": number} for number, row in enumerate(read_lines("train.jsonl"))])
    Path("selector.py").write_text(
        "def pick(query, support, shots, rng):\n"
        "    wanted = query.image.removeprefix('photos/').removesuffix('.png')\n"
        "    return [support.columns['age'].index(wanted)]\n"
    )
    project.config["methods"] = {"own": {"function": "selector.py:pick", "features": []}}
    project.experiment.update(models=["copy-last"], methods=["own"], shots=[1])
    project.run()
    assert {one["image"]: one["demo_ids"] for one in project.predictions()}["photos/13.png"] == ["6-1"]
