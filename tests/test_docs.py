"""The examples run, in the order in which a reader meets them, and the reference is whole."""

import dataclasses
import json
import os
import re
import subprocess
import sys

import click
import httpx
import pytest

import aqua
from aqua.cli import main
from aqua.settings import Settings
from tests.support import AQUA, ROOT, serving

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_examples_run(tmp_path):
    environment = os.environ | {"PATH": f"{AQUA.parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": environment, "check": True, "capture_output": True}
    database, ran = tmp_path / "shop.duckdb", set()
    for language, text in (example for page in PAGES for example in examples(page)):
        if language == "python":
            subprocess.run([sys.executable, "-c", text], **options)
        elif language == "console":
            for line in text.splitlines():
                assert subprocess.run(line.removeprefix("$ "), shell=True, **options).stdout
        elif language == "sql":
            with aqua.connect(database) as con:
                con.execute(text)
        elif request := re.search(r"curl localhost:8000(\S+) -d '(.*)'", text):
            with serving(database) as address:
                reply = httpx.post(address + request[1], json=json.loads(request[2]))
            assert reply.json()["exact"] is False
        ran.add(language)
    assert ran >= {"python", "console", "sql", "sh"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text()
        headings = {line.strip("# ").lower().replace(" ", "-") for line in text.splitlines()}
        assert not anchor or anchor in headings, (path, anchor)


def test_every_option_is_listed():
    lines, context = (ROOT / "docs/clients.md").read_text().splitlines(), click.Context(main)
    for name in main.list_commands(context):
        [row] = (line for line in lines if line.startswith(f"| `aqua {name}"))
        options = {o for p in main.get_command(context, name).params for o in p.opts if o[0] == "-"}
        assert set(re.findall(r"`(-[\w-]+)`", row)) == options


def test_every_setting_is_listed():
    text = (ROOT / "docs/sql.md").read_text()
    assert all(f"`{field.name}`" in text for field in dataclasses.fields(Settings))
