"""Installs the package outside the checkout in each way that the manual gives, and runs the README's example."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1]
# It runs where the package is installed, which Python searches first.
PROOF = "import os, tenure.fence.redis, tenure.fence.psycopg; assert tenure.__file__.startswith(os.getcwd())\n"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_a_clone(clone):
    return clone / "clients/python"


def from_a_wheel(clone):
    # It makes the source distribution, and the wheel from that.
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", clone / "dist", clone / "clients/python")
    return next(clone.glob("dist/*-py3-none-any.whl"))


def from_a_git_url(clone):
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "test"]):
        run(*git, *step)
    return f"git+{clone.as_uri()}#subdirectory=clients/python"


@pytest.mark.parametrize("source", [from_a_clone, from_a_wheel, from_a_git_url])
def test_it_installs_and_runs_the_readmes_example(source, tmp_path, node):
    clone, target = tmp_path / "clone", tmp_path / "target"
    shutil.copytree(SOURCE, clone / "clients/python", ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    # The dependencies are those already here. examples/python installs them afresh.
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", *offline, "--no-compile", "--target", target, source(clone))
    shutil.rmtree(clone)
    example = re.search(r"```python\n(.*?)```", (SOURCE / "README.md").read_text("utf-8"), re.DOTALL)[1]
    output = run(sys.executable, "-c", PROOF + example, cwd=target, env={"TENURE_ENDPOINTS": node.endpoint})
    assert re.fullmatch(r"(settling \d with token \d+\n){3}", output)
    assert (target / "tenure/py.typed").exists()
