"""A real `vocable serve` on loopback, in a process of its own."""

import atexit
import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.engine.helpers import PATIENCE_S, wait_until
from vocable.models.voice.record import _NAME as _CHECKS

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_SEEDED = """import runpy, secrets
secrets.randbits = lambda _: {}
runpy.run_module("vocable", run_name="__main__")"""


class Server:
    """A running `vocable serve`.

    `http`, `grpc` and `metrics` are "host:port". Its voices and its log are under `folder`.
    With a `seed`, that is the one it draws for every request that has none.
    """

    _checked = b"{}"  # what the last one found out about its model, which saves the next seconds

    def __init__(self, folder, *options, key=None, model="mini", max_files=None, seed=None):
        self.home, self._log, self.key = Path(folder) / "home", Path(folder) / "server.log", key
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / _CHECKS).write_bytes(self._checked)
        program = ["-m", "vocable"] if seed is None else ["-c", _SEEDED.format(seed)]
        command = [sys.executable, *program, "serve", "--model", str(model)]
        command += [f"--{kind}-port=0" for kind in ("http", "grpc", "metrics")]
        command += [] if "--devices" in options else ["--device", "cpu"]
        if max_files:
            command = ["sh", "-c", f'ulimit -n {max_files} && exec "$@"', "sh", *command]
        environment = os.environ | {"VOCABLE_HOME": str(self.home), "VOCABLE_API_KEY": key or ""}
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, options)], stdout=subprocess.PIPE, stderr=log, env=environment
            )
        atexit.register(self.process.kill)  # if a test fails before its `with`
        line = self.process.stdout.readline()
        assert line, self.log
        self.http, self.grpc, self.metrics = map(json.loads(line).get, ("http", "grpc", "metrics"))
        self.url = f"http://{self.http}"

    def __enter__(self):
        # Each look costs both processes time that the model needs for loading.
        wait_until(lambda: self.process.poll() is not None or self.metric("vocable_ready"), 0.1)
        assert self.process.poll() is None, self.log
        Server._checked = (self.home / _CHECKS).read_bytes()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.communicate(timeout=PATIENCE_S)
        finally:
            self.process.kill()
        assert "Traceback" not in self.log, self.log

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    def request(self, path, body=None, *, method=None, headers=None, address=None):
        """The response, whatever its status. A `body` that is not bytes is sent as JSON."""
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        own = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        url = f"http://{address or self.http}{path}"
        try:
            asked = urllib.request.Request(url, data, own | (headers or {}), method=method)
            return _DIRECT.open(asked, timeout=PATIENCE_S)
        except urllib.error.HTTPError as refusal:
            return refusal

    def metric(self, name, **labels):
        """The sum of the samples with that name and those labels."""
        with self.request("/metrics", address=self.metrics) as response:
            families = text_string_to_metric_families(response.read().decode())
        samples = (sample for family in families for sample in family.samples)
        wanted = {label: str(value) for label, value in labels.items()}.items()
        return sum(s.value for s in samples if s.name == name and wanted <= s.labels.items())

    def engine_ids(self):
        """The process ids that the log gives."""
        return [int(id) for id in re.findall(r"engine=(\d+)", self.log)]

    def wait_until_idle(self):
        gauges = "vocable_open_requests", "vocable_open_segments"
        wait_until(lambda: not any(map(self.metric, gauges)))
