"""Serving a person's game to this machine's browser."""

import logging
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.serving import make_server

from arena.errors import RunError, UserError
from arena.tools.play._human_game import HumanGame

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def make_app(human: HumanGame) -> Flask:
    app = Flask(__name__, static_folder="page", static_url_path="")
    # Checking the host keeps out sites that have pointed their own name at this machine.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=4096)
    lock = threading.Lock()
    commands: dict[str, Callable[[], None]] = {
        "start": lambda: human.start(_given("seat", int)),
        "seat": lambda: human.choose_seat(_given("seat", int)),
        "level": lambda: human.choose_level(_given("level", str)),
        "move": lambda: human.move(_given("action", int)),
        "reply": human.reply,
        "take-back": human.take_back,
        "hint": human.ask_for_hint,
        "review": human.look_back,
        "revisit": lambda: human.revisit(_given("move", int)),
    }

    @app.before_request
    def refuse_other_origins() -> None:
        if request.origin not in (None, request.host_url.rstrip("/")):
            abort(403)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/game")
    def game() -> dict[str, Any]:
        with lock:
            return human.shown()

    @app.post("/game/<command>")
    def carry_out(command: str) -> tuple[dict[str, Any], int]:
        if command not in commands:
            abort(404)
        with lock:
            try:
                if command in ("move", "take-back") and _given("version", int) != human.version:
                    raise UserError("The game had moved on in another tab. This is how it stands.")
                commands[command]()
                return human.shown(), 200
            except UserError as refusal:
                return human.shown() | {"error": str(refusal)}, 400

    @app.errorhandler(RunError)
    def report(error: RunError) -> tuple[dict[str, Any], int]:
        print(f"Error: {error}", file=sys.stderr)  # and not to the page, as it may tell the game's secrets
        return {"error": "The game failed, and the terminal says why. Start a new game."}, 500

    return app


def _given(name: str, kind: type) -> Any:
    if not isinstance(request.json, dict) or type(value := request.json.get(name)) is not kind:
        raise UserError(f"The request needs a {name}.")
    return value


def serve(human: HumanGame, port: int) -> None:
    """Until Ctrl-C. Port 0 is any that is free."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UserError(f"Port {port} cannot be used ({error}). Choose another with --port.") from None
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with listener:
        server = make_server("127.0.0.1", port, make_app(human), threaded=True, fd=listener.fileno())
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        print(f"Play at {address}. Ctrl-C stops it.", flush=True)
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
