"""The report, and MLflow's interface, in a real browser."""

import socket
import subprocess
from pathlib import Path

import pytest

from tests.browser import page
from tests.project import executable, read_lines, write_lines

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
        tab.select_option("#model", "copy-last")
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
            tab.goto(server.stdout.readline())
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
