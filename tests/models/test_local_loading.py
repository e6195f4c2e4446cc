import errno
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from signal import SIGINT

import pytest

from remit.models import LocalModel, ModelError, ModelRequest, UserMessage
from remit.models.local import watch
from remit.models.local.files import build_once, cache_entry, split_quantisation

HELLO = (UserMessage("Hello"),)


class Hub(ThreadingHTTPServer):
    """Refuses every request, once `answering` is set."""

    def __init__(self) -> None:
        self.asked, self.answering = threading.Event(), threading.Event()
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                hub.asked.set()
                hub.answering.wait()
                self.send_error(404)

            def log_message(self, *_: object) -> None:
                pass

        super().__init__(("127.0.0.1", 0), Handler)

    def handle_error(self, *_: object) -> None:
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Hub]:
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("REMIT_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server
        server.answering.set()
        server.shutdown()


def write_weights(draft: Path) -> None:
    (draft / "weights").write_text("whole")


def test_making_a_model_imports_neither_library() -> None:
    code = (
        "import sys, remit.models; remit.models.LocalModel('a/b');"
        "assert not {'mistralrs', 'huggingface_hub'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_library_is_named(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    with pytest.raises(ModelError, match=r"pip install 'mistralrs>=0\.9\.5,<0\.10' huggingface-hub"):
        LocalModel("a/b").load()


def test_the_timeout_allows_for_loading() -> None:
    assert LocalModel("a/b", timeout=5).timeout > 3600


async def test_an_unknown_setting_is_refused_before_loading() -> None:
    with pytest.raises(ModelError, match=r"no setting 'temprature'.*temperature"):
        await LocalModel("a/b").respond(ModelRequest(HELLO, settings={"temprature": 1}))


async def test_a_failed_download_says_what_to_use_instead(hub: Hub) -> None:
    hub.answering.set()
    with pytest.raises(ModelError, match=r"Could not download a/b: .*404.*local:PATH") as caught:
        await LocalModel("a/b").respond(ModelRequest(HELLO))
    assert not caught.value.retryable


def test_a_folder_that_is_absent_or_no_model_is_not_sought_on_the_hub(hub: Hub, tmp_path: Path) -> None:
    with pytest.raises(ModelError, match=r"no folder .*local:PATH"):
        LocalModel(str(tmp_path / "absent")).load()
    with pytest.raises(ModelError, match=r"has no config\.json.*local:PATH"):
        LocalModel(str(tmp_path)).load()
    assert not hub.asked.is_set()


def test_broken_files_give_a_plain_error_and_are_not_cached(tmp_path: Path) -> None:
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(ModelError, match=r"(?s)Could not load .*local:PATH"):
        LocalModel(str(tmp_path)).load()
    assert not any(path.is_dir() for path in (tmp_path / "cache" / "models").iterdir())


def test_ctrl_c_during_a_download_exits_quietly(hub: Hub) -> None:
    code = """
import asyncio
from remit.models import LocalModel, ModelRequest
try:
    asyncio.run(LocalModel("a/b").respond(ModelRequest(())))
except KeyboardInterrupt:
    raise SystemExit(130)
"""
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as program:
        hub.asked.wait()
        program.send_signal(SIGINT)
        # The worker shares this pipe, so its end shows that the worker is gone too.
        assert program.communicate()[1] == b""
    assert program.returncode == 130


def test_the_cache_is_under_remit_cache_then_xdg_then_home(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_entry(tmp_path, "1").is_relative_to(tmp_path / "cache")
    monkeypatch.delenv("REMIT_CACHE")
    assert cache_entry(tmp_path, "1").is_relative_to(tmp_path / "xdg" / "remit")
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache_entry(tmp_path, "1").is_relative_to(Path.home() / ".cache" / "remit")


def test_a_changed_file_or_version_changes_the_cache_entry(tmp_path: Path) -> None:
    write_weights(tmp_path)
    entry = cache_entry(tmp_path, "1")
    assert entry == cache_entry(tmp_path, "1") != cache_entry(tmp_path, "2")
    os.utime(tmp_path / "weights", (1, 1))
    assert entry != cache_entry(tmp_path, "1")


def test_a_quantisation_follows_the_source_and_has_a_copy_of_its_own(tmp_path: Path) -> None:
    assert split_quantisation("org/model@q6k") == ("org/model", "Q6K")
    assert split_quantisation("./models/ann@home") == ("./models/ann@home", "Q8_0")
    assert cache_entry(tmp_path, "1", "Q6K") != cache_entry(tmp_path, "1")


def test_a_build_that_is_killed_is_never_used(tmp_path: Path) -> None:
    code = """
import os, pathlib, sys
from remit.models.local.files import build_once
build_once(pathlib.Path(sys.argv[1]), lambda draft: ((draft / "half").touch(), os._exit(9)))
"""
    entry = tmp_path / "entry"
    assert subprocess.run([sys.executable, "-c", code, entry]).returncode == 9
    assert not entry.exists()
    build_once(entry, write_weights)
    assert os.listdir(entry) == ["weights"]


def test_builders_that_race_write_once(tmp_path: Path) -> None:
    drafts: list[Path] = []
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: build_once(tmp_path / "entry", drafts.append), range(8)))
    assert len(drafts) == 1


@pytest.mark.parametrize("kind", [OSError, ValueError])
def test_a_full_disk_gives_a_plain_error_and_leaves_nothing(tmp_path: Path, kind: type[Exception]) -> None:
    def fill(draft: Path) -> None:
        write_weights(draft)
        raise kind(f"{os.strerror(errno.ENOSPC)} (os error 28)")

    with pytest.raises(ModelError, match=r"the disk is full\. Set REMIT_CACHE"):
        build_once(tmp_path / "entry", fill)
    assert not any(path.is_dir() for path in tmp_path.iterdir())


HUNG_ENGINE = """
import ctypes, os, pathlib

class ModelDType:
    Auto = None

class Which:
    Plain = dict

def Runner(which, **options):
    with open(os.environ["PIDS"], "a") as file:
        print(os.getpid(), "write_uqff" in which, file=file)
    ctypes.PyDLL(None).sleep(600)  # as native code does, it keeps Python's lock
"""


@pytest.fixture
def hung_model(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A model's folder, and a stand-in for mistralrs that never finishes loading it."""
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / name).write_text("{}")
    (tmp_path / "engine").mkdir()
    (tmp_path / "engine/mistralrs.py").write_text(HUNG_ENGINE)
    monkeypatch.syspath_prepend(tmp_path / "engine")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "engine"), prepend=os.pathsep)
    monkeypatch.setenv("PIDS", str(tmp_path / "engine/pids"))
    return tmp_path


def parent_of(pid: str) -> int | None:
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return None


def is_running(pid: str) -> bool:
    stat = Path(f"/proc/{pid}/stat")
    with suppress(OSError):
        return stat.read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.long
def test_a_load_that_makes_no_progress_is_tried_in_memory_and_then_ends(hung_model, monkeypatch) -> None:
    monkeypatch.setattr(watch, "STALL_SECONDS", 3)
    with pytest.raises(ModelError, match="made no progress"):
        LocalModel(str(hung_model)).load()
    workers = [line.split() for line in (hung_model / "engine/pids").read_text().splitlines()]
    assert [(saves, is_running(pid)) for pid, saves in workers] == [("True", False), ("False", False)]


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_killed_parent_leaves_no_child_even_one_that_has_hung(hung_model) -> None:
    code = f"from remit.models import LocalModel; LocalModel({str(hung_model)!r}).load()"
    pids = hung_model / "engine/pids"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        while not (pids.exists() and pids.read_text()):
            assert parent.poll() is None
            time.sleep(0.05)
        children = [each.name for each in Path("/proc").glob("[0-9]*") if parent_of(each.name) == parent.pid]
        parent.kill()
    assert pids.read_text().split()[0] in children
    while any(map(is_running, children)):  # the test's own time limit ends this if one stays
        time.sleep(0.05)
