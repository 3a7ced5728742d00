"""Compiling tables in the least document that their first line asks for."""

import re
import subprocess
from pathlib import Path

from tests.needs import program


def compile_tables(files, engine="pdflatex", preamble=""):
    """Fails on an error, a lost character, or a table that is larger than the page."""
    inputs = "".join(rf"\input{{{file.name}}}\clearpage" for file in files)
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}" + preamble
    Path("tables.tex").write_text(rf"{opening}\begin{{document}}{inputs}\end{{document}}")
    command = [program(engine), "-halt-on-error", "-interaction=nonstopmode", f"-output-directory={Path.cwd()}"]
    done = subprocess.run([*command, Path("tables.tex").absolute()], cwd=files[0].parent, capture_output=True)
    log = Path("tables.log").read_text(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert "Missing character" not in log
    assert "Float too large" not in log
    too_wide = [float(width) for width in re.findall(r"Overfull \\hbox \(([\d.]+)pt", log)]
    assert max(too_wide, default=0) < 40, log[-3000:]
