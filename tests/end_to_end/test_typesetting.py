"""Users' text in LaTeX and in figures."""

import warnings
from pathlib import Path

import pytest

from tests.latex import compile_tables
from tests.project import read_lines, write_lines

pytestmark = pytest.mark.slow

SPECIAL = '50% of a_b & #1 {x} ~^ $5 \\input <é> "ß" [ü] | *'
CHINESE = r"\usepackage{fontspec}\setmainfont{WenQuanYi Micro Hei}"


@pytest.mark.parametrize(("text", "engine", "preamble"), [(SPECIAL, "pdflatex", ""), ("红色的鸟", "lualatex", CHINESE)])
def test_an_experiments_tables_compile(project, text, engine, preamble):
    write_lines("test.jsonl", [row | {"kind": text} for row in read_lines("test.jsonl")])
    write_lines("train.jsonl", [row | {"answers": text} for row in read_lines("train.jsonl")])
    project.config["datasets"]["mine"] |= {"breakdown": "kind", "metric": ["exact", "f1"]}
    project.experiment.update(models=["copy-last"], methods=["random", "rices"], shots=list(range(1, 13)))
    project.run()
    file = Path("results/tables/try.tex")
    assert ("LuaLaTeX" in file.read_text()) == (engine == "lualatex")
    compile_tables([file], engine, preamble)


def test_a_figure_has_chinese_glyphs(capsys):
    from matplotlib.figure import Figure

    from mmices.reporting.style import save

    figure = Figure()
    figure.text(0.5, 0.5, "红色的鸟")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        save("chinese", figure)
    assert "no installed font" not in capsys.readouterr().err
