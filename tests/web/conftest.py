import re
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
import uvicorn

from diverse_asg.graph import Graph
from diverse_asg.result import Caption, Diversity, Result, Word
from diverse_asg.web.app import create_app


@pytest.fixture(scope="package")
def address(model):
    command = [sys.executable, "-m", "diverse_asg", "serve", "--port=0", "--device=cpu", "--model", model]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(match[0] for line in server.stderr if (match := re.search(r"http://127\.0\.0\.1:\d+", line)))
        finally:
            server.terminate()


class FakeCaptioner:
    """Records each drawn graph, and is as slow as a test wants: it answers only while `free` is set."""

    def __init__(self):
        self.said, self.busy, self.free = [], threading.Event(), threading.Event()
        self.free.set()
        self.regions = [{"id": "r1", "box": [5, 10, 70, 100]}, {"id": "r2", "box": [85, 10, 150, 100]}]

    def see(self, photo):
        return photo

    def graph(self, scene):
        return SimpleNamespace(to_dict=lambda: {"version": 1, "objects": self.regions, "relations": []})

    def caption(self, scene, graph=None, **options):
        if graph:
            self.said.append(graph)
            self.busy.set()
            assert self.free.wait(60)
        graph = graph or Graph.from_dict({"objects": [{"id": "r1", "box": self.regions[0]["box"]}]})
        word = f"{graph.objects[0].attributes}-attributes"
        caption = Caption(word, 0, graph, (Word(word, "picture", ()),), confidence=0.826)
        return Result("upload", 160, 120, (caption,), Diversity(1, 1, None, None), ("<i>a guess</i>",))


@pytest.fixture
def fake():
    """A real server around a fake captioner. It counts requests as they begin and end, and keeps their faults."""
    fake = FakeCaptioner()
    fake.begun, fake.ended, fake.faults, app = threading.Semaphore(0), threading.Semaphore(0), [], create_app(fake)

    async def watched(scope, receive, send):
        fake.begun.release()
        try:
            await app(scope, receive, send)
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
