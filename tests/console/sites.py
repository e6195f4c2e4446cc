"""The office served by `remit serve`, as a browser reaches it: directly, or through nginx with TLS."""

import ssl
import subprocess
import time
from pathlib import Path

import httpx2

from tests.cluster.servers import Server, wait_for_port
from tests.helpers import program

PREFIX = "/ops/remit"

PEOPLE = """
[root]
token = "root"
role = "admin"

[dana]
token = "dana"
role = "decide"
audiences = ["lead"]

[fay]
token = "fay"
role = "decide"
audiences = ["finance"]
"""


class Nginx(Server):
    def __init__(self, upstream):
        self._upstream = upstream

    def prepare(self):
        self.certificate = self.folder / "cert.pem"
        options = (
            "req -x509 -newkey rsa:2048 -nodes -days 1 -keyout key.pem -out cert.pem -subj /CN=localhost"
        )
        command = [program("openssl"), *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        temporary = "".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
            http {{
              access_log off; {temporary}
              server {{
                listen 127.0.0.1:{self.port} ssl;
                ssl_certificate cert.pem; ssl_certificate_key key.pem;
                location {PREFIX}/ {{
                  proxy_pass {self._upstream};
                  proxy_set_header Host $http_host;
                  proxy_set_header X-Forwarded-Proto $scheme;
                }}
              }}
            }}
        """)

    def start(self):
        command = [program("nginx", "/usr/sbin/nginx"), "-p", f"{self.folder}/", "-c", "nginx.conf"]
        self._process = subprocess.Popen([*command, "-e", "error.log"])
        wait_for_port(self.port, self._process)

    def stop(self):
        self._process.kill()
        self._process.wait()


class Site:
    def __init__(self, url, store, certificate=None):
        self.url, self.store = url, store
        self._verify = ssl.create_default_context(cafile=certificate) if certificate else True
        self.api = self.client(Authorization="Bearer root")

    def client(self, **headers):
        return httpx2.Client(
            base_url=self.url, headers=headers, verify=self._verify, trust_env=False, timeout=30
        )

    def start(self, workflow, input=None, **options):
        body = {"workflow": workflow, "input": input, **options}
        return self.api.post("/api/runs", json=body).raise_for_status().json()["id"]

    def until(self, id, is_there):
        for _ in range(1500):
            if is_there(run := self.api.get(f"/api/runs/{id}").json()):
                return run
            time.sleep(0.02)
        raise AssertionError(run)

    def ended(self, id):
        return self.until(id, lambda run: run["status"] not in ("running", "waiting"))

    def request_of(self, run_id):
        return self.until(run_id, lambda run: run["requests"])["requests"][0]

    def ask(self, workflow, input=None, **options):
        return self.request_of(self.start(workflow, input, **options))

    def decision(self, request):
        return self.api.get(f"/api/requests/{request['id']}").json()["decision"]

    def sign_in(self, page, token="dana"):
        page.goto(f"{self.url}/sign-in?token={token}")

    def open(self, page, request):
        page.goto(f"{self.url}/requests/{request['id']}")


def write_people():
    Path("people.toml").write_text(PEOPLE)
    return "--tokens", "people.toml"
