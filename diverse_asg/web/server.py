"""Runs the app on the loopback address, and nowhere else."""

from __future__ import annotations

import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn

from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.web.app import create_app, create_review_app

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner


def run(load: Callable[[], Captioner], port: int, open_browser: bool, results: Path | None = None) -> None:
    """With `results`, the page reviews that file, and the model loads only when a caption is asked for."""
    # Naming the protocol makes asyncio set TCP_NODELAY; without it every reply on a kept connection waits 40 ms.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1)
        try:
            listener.bind(("127.0.0.1", port))
        except OSError as error:
            raise InputError(f"port {port}: {error.strerror}; choose another with --port") from None
        app = create_review_app(results, load) if results else create_app(load())
        listener.listen()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        note(f"serving on {address} (Ctrl-C stops)")
        if open_browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
