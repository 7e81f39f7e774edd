"""The app on a thread of this process, and a steward who sends it forms without a browser."""

import contextlib
import html
import http.client
import re
import socket
import threading
from typing import NamedTuple
from urllib.parse import urlencode

import uvicorn

from support.pages import words
from tabveil.app.projects import Workspace
from tabveil.app.routes import site
from tabveil.app.runs import Run
from tabveil.app.worker import Worker

TOKEN = "the-token"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    content: bytes
    path: str

    @property
    def words(self):
        return words(self.content.decode())

    @property
    def problem(self):
        """The field that is marked as wrong, and the message."""
        page = self.content.decode()
        field = re.search(r'name="([^"]*)"[^>]* aria-invalid', page)
        message = re.search(r'id="problem"[^>]*>(.*?)</p>', page, re.DOTALL)
        return field and field[1], message and html.unescape(message[1])

    @property
    def ticket(self):
        return re.search(r'name="ticket" value="(.*?)"', self.content.decode())[1]


class Steward:
    def __init__(self, port, workspace=None, token=TOKEN):
        self.port, self.workspace = port, workspace
        self.origin = f"http://127.0.0.1:{port}"
        self.headers = {"Cookie": f"tabveil-{port}={token}", "Origin": self.origin}

    def send(self, method, path, body=None, **headers):
        """A header that is None is left out."""
        sent = {
            x.replace("_", "-"): y for x, y in (self.headers | headers).items() if y is not None
        }
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, sent)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read(), path)

    def get(self, path):
        return self._followed(self.send("GET", path))

    def post(self, page, /, **fields):
        return self._followed(self.send("POST", page, urlencode(fields, doseq=True)))

    def _followed(self, reply):
        return self.get(reply.headers["location"]) if reply.status == 303 else reply

    def project(self, path, **fields):
        """The address of a new project on that input."""
        made = self.post("/new", where="path", path=path, **{"same": "(others)"} | fields)
        assert made.path.endswith("/people"), made.problem
        return made.path.removesuffix("/people")

    def ready(self, path, epsilon=1, **fields):
        """A project whose review page can start a release."""
        url = self.project(path)
        self.post(f"{url}/people", each="one", people=1000)
        chosen = self.post(f"{url}/budget", choice=epsilon, delta="1e-9", **fields)
        assert chosen.path.endswith("/review"), chosen.problem
        return url

    def release(self, url):
        return self.post(f"{url}/review", ticket=self.get(f"{url}/review").ticket, confirm="yes")


@contextlib.contextmanager
def serving(folder):
    with socket.create_server(("127.0.0.1", 0)) as listener, Workspace.opened(folder) as workspace:
        port = listener.getsockname()[1]
        app = site(workspace, port, TOKEN)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield Steward(port, workspace)
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def work_here(run, passwords):
    """In place of `Run.launch`: the same work, without the seconds that a new process takes."""
    with contextlib.chdir(run.folder), run.lock:
        Worker(Run(run.folder)).work(passwords)
