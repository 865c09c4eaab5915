"""Chromium drives JupyterLab through Lab 8 and its widgets."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import tenacity
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.integration


@pytest.fixture
def jupyter(tmp_path):
    shutil.copy(Path(__file__).parent.parent / "labs" / "solutions" / "lab8.ipynb", tmp_path)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    command += ["--IdentityProvider.token=test", "--LabApp.expose_app_in_browser=True", "--LabApp.news_url=None"]
    command += [
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    settings = tmp_path / "home/lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')
    env = os.environ | {"JUPYTER_CONFIG_DIR": str(tmp_path / "home")}
    server = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        tenacity.Retrying(stop=tenacity.stop_after_delay(90), wait=tenacity.wait_fixed(0.3))(
            httpx.get, f"http://127.0.0.1:{port}/api"
        )
        yield f"http://127.0.0.1:{port}/lab/tree/lab8.ipynb?token=test"
    finally:
        server.terminate()
        server.wait()


def test_a_student_runs_lab_8_and_uses_each_widget(jupyter, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1300, "height": 1000})
        page.goto(jupyter)
        expect(page.get_by_text("Python 3 (ipykernel) | Idle")).to_be_visible()
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        outputs = page.locator(".jp-OutputArea")
        expect(outputs.get_by_text("````text")).to_be_attached()
        assert page.locator("[data-mime-type='application/vnd.jupyter.error']").count() == 0

        def shows(text, picture):
            outputs.get_by_text(text).scroll_into_view_if_needed()
            page.screenshot(path=tmp_path / f"{picture}.png")

        page.get_by_label("attack", exact=True).select_option("prefill")
        shows("50 attempts in a recording", "explorer")

        page.get_by_role("button", name="harmful", exact=True).click()
        shows("Labelled 1 of 10", "labeller")

        readout = page.locator(".widget-slider", has_text="threshold").locator(".widget-readout")
        readout.fill("100")
        readout.press("Enter")
        shows("threshold 100", "slider")

        for name in ("feasibility", "impact", "net risk"):
            page.get_by_label(name, exact=True).fill("A bored customer could try this over lunch.")
        shows("Passes.", "form")
