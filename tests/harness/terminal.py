"""A real terminal, in a tmux server of its own."""

import subprocess
import time
from pathlib import Path


class Terminal:
    def __init__(self, folder: Path, argv: list[str], env: dict[str, str], cwd: Path, columns: int = 110, rows: int = 40) -> None:
        self.socket = folder / "tmux"
        variables = [f"{name}={value}" for name, value in (env | {"TERM": "xterm-256color", "PS1": "$ "}).items()]
        self.tmux("-f", "/dev/null", "new-session", "-d", "-x", str(columns), "-y", str(rows), "-c", str(cwd), "env", "-i",
                  *variables, *argv, "env", "PS1=$ ", "bash", "--norc", "--noprofile")

    def tmux(self, *words: str) -> str:
        return subprocess.check_output(["tmux", "-u", "-S", self.socket, *words], text=True, env={"PATH": "/usr/bin:/bin"})

    def screen(self, *options: str) -> str:
        return self.tmux("capture-pane", "-pJ", *options)

    def wait_for(self, text: str, times: int = 1) -> None:
        """The screen shows random paths and names, so `text` must be one that they cannot hold."""
        deadline = time.monotonic() + 90
        while self.screen().count(text) < times:
            assert time.monotonic() < deadline, f"{text!r} is not on the screen:\n{self.screen()}"
            time.sleep(0.1)

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def type(self, line: str) -> None:
        self.tmux("send-keys", "-l", line)
        self.press("Enter")

    def close(self) -> None:
        self.tmux("kill-server")
