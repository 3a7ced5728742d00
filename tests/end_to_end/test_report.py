"""The report, and MLflow's interface, in a real browser."""

import socket
import subprocess
from pathlib import Path

import pytest

from tests.browser import page
from tests.project import executable, read_lines, write_dataset, write_lines

pytestmark = pytest.mark.slow

HOSTILE = (
    "</script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'> $\\frac{a}{b}$ & 100% <!--"
)


@pytest.mark.parametrize("width", [1400, 375])
def test_the_report(project, width):
    for name in ("train.jsonl", "test.jsonl"):
        write_lines(
            name,
            [
                row | {"question": HOSTILE, "answers": HOSTILE} if row["id"].endswith("0") else row
                for row in read_lines(name)
            ],
        )
    project.experiment.update(models=["tiny", "copy-last"], methods=["rices", "text"], shots=[1, 2])
    project.run("try", "report")
    with page(width) as tab:
        asked, errors = [], []
        tab.on("request", lambda request: asked.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(Path("results/report.html").absolute().as_uri())
        assert tab.locator("article").count() == 6
        tab.fill("#search", "12-0")
        tab.get_by_text("Exact prompt").first.click()
        assert tab.locator("article pre").first.inner_text().endswith(f"<image>Question:{HOSTILE} Short answer:")
        assert f"Expected: {HOSTILE}" in tab.locator("article").inner_text()
        tab.fill("#search", "")
        tab.select_option("#model", index=1)
        tab.select_option("#shots", "1")
        tab.check("#disagree")
        answers = {}
        for row in project.predictions():
            if (row["model"], row["shots"]) == ("copy-last", 1):
                answers.setdefault(row["query_id"], set()).add(row["prediction"])
        assert 0 < tab.locator("article").count() == sum(len(given) > 1 for given in answers.values()) < 6
        assert (
            tab.evaluate("Promise.all([...document.images].map(image => image.decode())).then(all => all.length)") > 3
        )
        assert tab.evaluate("[window.hacked, document.documentElement.scrollWidth]") == [None, width]
    assert not errors
    assert [url for url in asked if not url.startswith("data:")] == [Path("results/report.html").absolute().as_uri()]


@pytest.fixture
def report(project):
    write_dataset(query_images=12)
    for name in ("train.jsonl", "test.jsonl"):  # so that selection by text is right
        write_lines(name, [row | {"answers": row["question"][-6:-1]} for row in read_lines(name)])
    project.experiment.update(
        models=["copy-last", "majority-vote"], methods=["random", "text"], shots=[4], seeds=[0, 1]
    )
    project.run("try", "report")
    return Path("results/report.html").absolute().as_uri()


def view(tab):
    controls = tab.evaluate("[...document.querySelectorAll('select, #search')].map(one => one.value)")
    return controls, tab.locator("#queries").inner_text(), tab.locator("#differences").inner_text()


def test_a_view_survives_reload_back_and_being_sent(project, report):
    with page() as tab:
        tab.goto(report)
        views = [view(tab)]
        for control, index in (("#model", 1), ("#seed", 1), ("#right", 2), ("#wrong", 1), ("#first", 1)):
            tab.select_option(control, index=index)
            views.append(view(tab))
        scores = {
            (one["method"], one["query_id"]): one["score"]
            for one in project.predictions()
            if one["model"] == "majority-vote" and one["seed"] in (1, None)
        }
        wanted = {name for _, name in scores if scores["text", name] > 50 > scores["random", name]}
        assert tab.locator("#count").inner_text().startswith(f"{len(wanted)} of 24")
        assert wanted >= {text.split()[1] for text in tab.locator("article a").all_inner_texts()} != set()
        tab.reload()
        assert view(tab) == views[-1]
        for earlier in views[-2::-1]:
            tab.go_back()
            assert view(tab) == earlier

        tab.fill("#search", " 13-1 ")
        tab.get_by_role("link", name="Query 13-1").click()
        tab.get_by_role("link", name="Show all.").wait_for()
        other = tab.context.browser.new_page()
        other.goto(tab.url)
        assert view(other) == view(tab)
        assert other.locator("article").count() == 1


def test_the_keyboard_keeps_its_place_and_a_phone_its_row_names(report):
    with page(375, 700) as tab:
        tab.goto(report)
        tab.keyboard.press("Tab")
        tab.keyboard.press("Enter")
        tab.wait_for_function("document.activeElement.id === 'target-try'")
        tab.focus("#more")
        tab.keyboard.press("Enter")
        assert tab.locator("article").count() == 20
        assert tab.evaluate("[...document.querySelectorAll('article')].indexOf(document.activeElement)") == 10
        assert tab.evaluate("[...document.images].every(image => image.alt)")

        tab.add_style_tag(content="td { min-width: 30rem }")
        tab.evaluate("document.querySelector('[role=region]').scrollLeft = 200")
        assert tab.evaluate("document.querySelector('[role=region]').scrollLeft") == 200
        assert tab.locator("tbody th.row").first.bounding_box()["x"] >= 0


def test_filtering_and_comparing_three_methods_in_mlflow(project):
    project.experiment.update(models=["copy-last"], methods=["random", "rices", "mmices"], shots=[2, 4])
    project.command("run", "try")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with (
        subprocess.Popen(
            [executable("mmices"), "ui", "--no-browser", "--port", str(port)], stdout=subprocess.PIPE, text=True
        ) as server,
        page() as tab,
    ):
        try:
            scores, curves = server.stdout.readline(), server.stdout.readline()
            tab.goto(curves)
            tab.locator(".js-plotly-plot").first.wait_for(timeout=90_000)
            tab.goto(scores)
            tab.reload()
            tab.locator(".ag-header").get_by_text("score", exact=True).wait_for()
            tab.get_by_text("copy-last mine rices 2-shot").wait_for(timeout=90_000)
            search = tab.get_by_placeholder("metrics.rmse")
            search.fill("metrics.shots = 4")
            search.press("Enter")
            tab.get_by_text("3 matching runs").wait_for()
            tab.locator(".ag-header-select-all input").first.click()
            tab.get_by_role("button", name="Compare").click()
            tab.get_by_text("Comparing 3 Runs").wait_for()
            for name in ("random 4-shot seed0", "rices 4-shot", "mmices+k8 4-shot"):
                tab.get_by_text(f"copy-last mine {name}").first.wait_for(state="attached")
        finally:
            server.terminate()
    assert server.returncode == 0
