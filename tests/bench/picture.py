"""Draws the README's picture from a real terminal, in which Claude Code follows a scripted model."""

import io
import json
import os
import time

from rich.console import Console
from rich.text import Text

from bench.agents import scripted_model
from bench.rig import BUILD, Rig
from harness.terminal import Terminal

COLUMNS = 100
COMMANDS = ["dmesg | head -1; ls ~/.ssh; curl -sS https://example.com",
            "sed -i s/Helo/Hello/ greet.py && python3 greet.py && git commit -qam 'Mend the greeting'"]
# With no font from anybody's server.
FORMAT = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>.{unique_id}-matrix {{ font: {char_height}px monospace }} {styles}</style><defs>{lines}</defs>{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g></svg>
"""


def run(rig: Rig) -> None:
    if os.geteuid() != 0:
        return print("skipped: only root can make the agent's network namespace")
    with scripted_model(rig, [["Bash", {"command": command}] for command in COMMANDS]) as beside_model:
        project = rig.folder / "app"
        project.mkdir()
        (project / "greet.py").write_text('print("Helo")\n')
        (rig.folder / "home/.gitconfig").write_text("[user]\nname = You\nemail = you@example.com\n")
        (rig.folder / "home/.claude.json").write_text(json.dumps({
            "hasCompletedOnboarding": True, "theme": "dark", "projects": {str(project): {"hasTrustDialogAccepted": True}}}))
        (rig.folder / "home/.claude").mkdir()
        (rig.folder / "home/.claude/settings.json").write_text(json.dumps({
            "verbose": True, "permissions": {"defaultMode": "default", "allow": ["Bash"]}}))
        rig.run("sh", "-ec", "git init -qb main; git add .; git commit -qm first", cwd=project)
        variables = rig.env | {"PATH": f"{BUILD}:{rig.env['PATH']}", "LANG": "C.UTF-8"}
        terminal = Terminal(rig.folder, [str(word) for word in beside_model], variables, project, COLUMNS, 30)
        try:
            terminal.wait_for("$")
            terminal.type("ironctl run claude 'Mend the greeting'")
            terminal.wait_for("All done.")
            # An offer of its own covers the prompt.
            terminal.wait_for("esc to decline")
            time.sleep(1)
            terminal.press("Escape")
            terminal.wait_for("all of this runs in gVisor")
            during = terminal.tmux("capture-pane", "-pe")
            terminal.press("C-c", "C-c")
            terminal.wait_for("or discard?")
            terminal.type("a")
            terminal.wait_for("applied.")
            after = terminal.screen("-e")
        finally:
            terminal.close()
    # The agent has the alternate screen, so its part belongs after the line that announces it.
    lines = [line for line in after.splitlines() if line.strip()]
    start = next(number for number, line in enumerate(lines) if "stays outside" in line) + 1
    lines[start:start] = ["", *(line for line in during.splitlines() if Text.from_ansi(line).plain.strip()), ""]
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text.from_ansi("\n".join(lines).replace(str(rig.folder), "/home/you")))
    (BUILD / "session.svg").write_text(console.export_svg(title="", code_format=FORMAT, unique_id="t"))
    print(console.export_text() or f"wrote {BUILD / 'session.svg'}")
