import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from axe_playwright_python.sync_playwright import Axe
from fake_web import FakeCaptioner, write_results
from playwright.sync_api import expect, sync_playwright

from diverse_asg.web.app import create_app, create_review_app

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def address(model):
    command = [sys.executable, "-m", "diverse_asg", "serve", "--port=0", "--device=cpu", "--model", model]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(match[0] for line in server.stderr if (match := re.search(r"http://127\.0\.0\.1:\d+", line)))
        finally:
            server.terminate()


@pytest.fixture
def stand_in():
    return FakeCaptioner()


@pytest.fixture
def results(tmp_path):
    """A review shows these in the order 2, 3, 1."""
    return write_results(tmp_path, [0.9, 0.2, 0.5])


@contextmanager
def serving(app, fake):
    """A real server. It counts requests as they begin and end, and keeps their faults.

    A new `fake.app` is a restart.
    """
    fake.app = app
    fake.begun, fake.ended, fake.faults = threading.Semaphore(0), threading.Semaphore(0), []

    async def watched(scope, receive, send):
        fake.begun.release()
        try:
            await fake.app(scope, receive, send)
        except Exception as error:
            fake.faults.append(error)
        finally:
            fake.ended.release()

    server = uvicorn.Server(uvicorn.Config(watched, lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fake.port = listener.getsockname()[1]
        fake.address = f"http://127.0.0.1:{fake.port}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield fake
        fake.free.set()
        server.should_exit = server.force_exit = True
        thread.join()
    assert fake.faults == []


@pytest.fixture
def fake(stand_in):
    with serving(create_app(stand_in), stand_in):
        yield stand_in


@pytest.fixture
def fake_review(stand_in, results):
    with serving(create_review_app(results, stand_in.load), stand_in):
        yield stand_in


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def tab(browser):
    """An empty one. It fails the test on a script's error, or on a request to another machine."""
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        # The browser starts to intercept a moment after the first route is set, so a test's own could miss a request.
        context.route("**/no-such-request", lambda route: route.abort())
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
        assert faults == []


@pytest.fixture
def violations(tab):
    """What axe-core finds on the page as it stands."""

    def run():
        found = Axe().run(tab).response["violations"]
        return [(rule["id"], node["html"], node["failureSummary"]) for rule in found for node in rule["nodes"]]

    return run
