"""The real program in a process of its own, with pipes or a terminal."""

import fcntl
import os
import pty
import re
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

from remit.technova import Shop

HERE = Path(__file__).parent
PROGRAM = str(Path(sys.executable).with_name("remit"))
DEMO = ("demo", "--model", "scripted:desk")


class Child:
    def __init__(self, *arguments, terminal=False, through=(), **options):
        self.screen, self._seen, self._terminal = b"", 0, None
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if terminal:
            self._terminal, theirs = pty.openpty()
            streams = dict.fromkeys(streams, theirs)
            # As its controlling terminal, so that typing Ctrl-C sends the signal.
            options |= {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
        self.process = subprocess.Popen([*through, PROGRAM, *arguments], text=True, **streams | options)
        if terminal:
            os.close(theirs)

    def expect(self, text):
        while (found := self.screen.find(text.encode(), self._seen)) < 0:
            assert self._read(), f"It ended without {text!r}:\n{self.screen.decode()}"
        self._seen = found + len(text)

    def type(self, keys):
        os.write(self._terminal, keys.encode())

    def reaches(self, file):
        while not Path(file).exists():
            assert self.process.poll() is None, self.finish()
            time.sleep(0.01)

    def finish(self):
        """Its exit status, and what it printed without the styles."""
        while self._terminal and self._read():
            pass
        text = "".join(filter(None, [self.screen.decode(), *self.process.communicate()]))
        assert "Traceback" not in text and "Exception ignored" not in text, text
        return self.process.returncode, re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", text)

    def close(self):
        self.process.kill()
        self.process.wait()
        if self._terminal:
            os.close(self._terminal)

    def _read(self):
        data = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            data = os.read(self._terminal, 65536)
        self.screen += data
        return data


def printed(text, name):
    """The one `remit NAME ...` command in this output."""
    [command] = re.findall(rf"^  (\S.*remit'? {name} .*)$", text, re.MULTILINE)
    return command


def paste(command, shell="sh", **options):
    done = subprocess.run([shell, "-c", command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def payouts(folder=".remit"):
    """What each of the demo's shops has paid."""
    shops = map(Shop, Path(folder).glob("technova-shop*.db"))
    return [[(payout.order_id, payout.kind) for payout in shop.payouts()] for shop in shops]
