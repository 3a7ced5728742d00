"""`mmices.Selector`, `mmices.Model` and `mmices.load_results`, against the workflow."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import mmices
from mmices.features import encoders
from mmices.selection.methods import METHODS
from tests.chat_server import KEY, chat_server
from tests.goldens import GOLDENS, spec
from tests.project import read_lines, write_lines


@pytest.fixture
def options(project, clip_with_text, text_encoder):
    project.config["encoders"]["image"] = str(clip_with_text)
    return {"image_encoder": str(clip_with_text), "text_encoder": str(text_encoder), "images": "photos", "k": 8}


def ids(rows):
    return [row["id"] for row in rows]


@pytest.mark.parametrize("grouped", [False, True])
def test_every_method_chooses_as_the_workflow_does_also_after_saving_loading_and_adding(project, options, grouped):
    shutil.copy(GOLDENS / "images/00.png", "photos/3.png")
    Image.open("photos/3.png").convert("RGB").save("photos/12.png", "JPEG", quality=92)  # a near copy
    shutil.copy("photos/4.png", "photos/13.png")
    for name in ("train.jsonl", "test.jsonl"):
        write_lines(name, [row | {"side": row["id"][-1]} for row in read_lines(name)])
    if grouped:
        options["group"] = project.config["datasets"]["mine"]["group"] = "side"
    project.experiment.update(models=["copy-last"], methods=list(METHODS), shots=[4], seeds=[3])
    project.run()
    results = mmices.load_results("try", configfile="my.yaml")
    assert not any(
        demo.startswith("3-") for demos in results[results.image == "photos/12.png"].demo_ids for demo in demos
    )
    drafts = results[results.method == "rices"].set_index("query_id").prediction
    rows = read_lines("train.jsonl")
    queries = [row | {"draft": drafts[row["id"]]} for row in read_lines("test.jsonl")]
    for method, found in results.groupby("method"):
        wanted = [found.set_index("query_id").demo_ids[query["id"]] for query in queries]
        whole = mmices.Selector("train.jsonl", method, seed=3, **options)
        assert list(map(ids, whole.select_many(queries, 4))) == wanted, method

        mmices.Selector(rows[15:], method, seed=3, **options).save(method)
        grown = mmices.Selector.load(method)
        grown.add(rows[:7])
        grown.save(method)
        grown = mmices.Selector.load(method)
        grown.add(rows[7:15])
        for query, demos in zip(queries, wanted, strict=True):
            draft = query["answers"] if method == "oracle-answer" else query["draft"]
            about = {"id": query["id"], "draft": draft, "group": query["side"]}
            chosen = grown.select(f"photos/{query['image']}", query["question"], 4, **about)
            assert ids(chosen) == demos and all(row in rows for row in chosen), method


def test_adding_encodes_and_writes_only_what_is_new(project, options, monkeypatch):
    rows = read_lines("train.jsonl")
    mmices.Selector(rows[:-3], **options).save("index")
    before = {file: file.stat().st_mtime_ns for file in Path("index").glob("segment-*")}
    encoded = []
    encode = encoders.encode_images
    monkeypatch.setattr(
        encoders, "encode_images", lambda weights, given: encoded.extend(given) or encode(weights, given)
    )
    selector = mmices.Selector.load("index")
    rival = mmices.Selector.load("index")
    selector.add(rows[-3:])
    selector.save("index")
    assert [Path(one.path).name for one in encoded] == ["11.png"]
    assert all(file.stat().st_mtime_ns == then for file, then in before.items())
    assert {file.suffix for file in Path("index").iterdir()} == {".json", ".parquet", ".npy"}
    assert len(mmices.Selector.load("index")) == 24
    with pytest.raises(ValueError, match="changed by another selector"):
        rival.save("index")
    with pytest.raises(ValueError, match="photos holds other files"):
        selector.save("photos")


def test_pillow_images_are_kept_with_the_index(project, options):
    rows = [{"image": Image.open(f"photos/{number}.png"), "label": number % 3} for number in range(6)]
    mmices.Selector(rows, "rices", **options).save("first")
    shutil.move("first", "moved")
    mmices.Selector.load("moved").save("copy")
    shutil.rmtree("moved")
    selector = mmices.Selector.load("copy")
    assert selector.choices == ["0", "1", "2"]
    chosen = selector.select(Image.open("photos/0.png"), shots=5)
    assert {(row["image"].tobytes(), row["label"]) for row in chosen} == {
        (row["image"].tobytes(), row["label"]) for row in rows[1:]
    }


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda made: made(method="ricez"), "did you mean 'rices'"),
        (lambda made: made(shot=3), "unknown key 'shot'"),
        (lambda made: made().add([{"image": "no.png", "question": "Why?", "answers": "a"}]), r"no.png.*\(row 1\)"),
        (lambda made: made().add([{"image": "0.png", "question": "Why?"}]), "row 1: 'answers' is empty"),
        (lambda made: made().add(read_lines("train.jsonl")[:1]), "already has the id '0-0'"),
        (lambda made: made().select("photos/0.png"), "a question"),
        (lambda made: made().select("photos/0.png", "Why?", shots=3), "only 2 besides"),
        (lambda made: made(method="drafted-answer").select("photos/9.png", "Why?"), "give a first one as `draft`"),
        (lambda made: mmices.Selector.load("photos"), "photos/index.json: No such file"),
        (lambda made: mmices.Model("smolvlm"), "did you mean 'smolvlm-256m'"),
        (lambda made: mmices.Model("tiny", **spec("of4b")).answer([{"role": "user"}]), "message 1: it needs"),
    ],
)
def test_bad_use_is_named(project, options, use, message):
    with pytest.raises(ValueError, match=message):
        use(lambda **changes: mmices.Selector(read_lines("train.jsonl")[:4], **{"method": "rices"} | options | changes))


@pytest.mark.parametrize("kind", ["qwen2_5_vl", "gemma3"])
def test_a_model_answers_and_ranks_messages_as_the_workflow_does(project, options, chat_models, kind):
    project.config["models"]["tiny"] = {"family": "transformers", "path": str(chat_models(kind)), "dtype": "float32"}
    project.config["datasets"]["ranked"] = project.config["datasets"]["mine"] | {"task": "choice"}
    project.experiment.update(methods=["rices"], datasets=["mine", "ranked"])
    project.run()
    results = mmices.load_results("try", "my.yaml")
    generated, ranked = (results[results.dataset == name] for name in ("mine", "ranked"))
    selector = mmices.Selector("train.jsonl", "rices", **options)
    chats = [selector.messages(row.image, row.question, 2) for row in generated.itertuples()]
    model = mmices.Model("tiny", "my.yaml")
    assert model.answer(chats, max_new_tokens=32) == list(generated.prediction)
    assert model.answer(chats[0], 32) == generated.prediction.iloc[0]
    wanted = ranked.log_probabilities.iloc[0]
    assert model.rank(chats[0], list(wanted)) == pytest.approx(wanted, abs=1e-4)


def test_a_flamingo_takes_messages_through_its_template(project, options):
    project.experiment.update(methods=["rices"])
    project.config["datasets"]["mine"]["max_new_tokens"] = 4
    project.run()
    first = mmices.load_results("try", "my.yaml").iloc[0]
    messages = mmices.Selector("train.jsonl", "rices", instruction="", **options).messages(
        first.image, first.question, 2
    )
    assert mmices.Model("tiny", "my.yaml").answer(messages, 4) == first.prediction


def test_an_openai_client_takes_the_messages_as_they_are(project, options, monkeypatch):
    from openai import OpenAI

    selector = mmices.Selector("train.jsonl", "rices", **options)
    messages = selector.messages("photos/12.png", "Why?", shots=2)
    last = selector.select("photos/12.png", "Why?", shots=2)[-1]["answers"][0]
    monkeypatch.setenv("MY_KEY", KEY)
    with chat_server() as server:
        reply = OpenAI(base_url=server.url, api_key=KEY).chat.completions.create(model="my-model", messages=messages)
        served = mmices.Model("served", family="openai", url=server.url, api_key_env="MY_KEY", name="my-model")
        assert served.answer(messages) == reply.choices[0].message.content == last
        assert server.requests[0]["messages"] == server.requests[1]["messages"] == messages


def test_importing_the_library_imports_no_torch():
    script = "import sys, mmices; mmices.Selector, mmices.load_results; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
