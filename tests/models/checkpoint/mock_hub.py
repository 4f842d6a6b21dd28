"""Enough of the Hugging Face hub's HTTP interface to download folders from, on loopback."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "1234abcd" * 5
_ROUTE = re.compile(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/[^/]+/?(.*))?")


class MockHub(ThreadingHTTPServer):
    def __init__(self, folders):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.folders = folders  # by repository id
        self.downloaded = []
        self.is_down = False


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        status, body = self._answer()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        if status == 404:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()
        return body

    def _answer(self):
        if self.server.is_down:
            return 503, b""
        route = _ROUTE.fullmatch(unquote(urlsplit(self.path).path))
        if not (route and route[1] in self.server.folders):
            return 404, b""
        repo_id, action, name = route.groups()
        folder = self.server.folders[repo_id]
        if action == "resolve":
            if self.command == "GET":
                self.server.downloaded.append(name)
            return 200, (folder / name).read_bytes()
        sizes = {
            path.relative_to(folder).as_posix(): path.stat().st_size
            for path in folder.rglob("*")
            if path.is_file()
        }
        if action == "tree":
            reply = [{"type": "file", "path": n, "size": sizes[n], "oid": COMMIT} for n in sizes]
        else:
            reply = {"id": repo_id, "sha": COMMIT, "siblings": [{"rfilename": n} for n in sizes]}
        return 200, json.dumps(reply).encode()

    def log_message(self, *args):
        """Keep the requests out of the test's output."""
