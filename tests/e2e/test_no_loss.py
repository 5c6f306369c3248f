"""Random edits on both sides, then apply, sync and undo, with kills in between. `--seed` chooses another run."""

import itertools
import random
import threading
import time

from driver import COPY, RW

FILES = [f"{folder}/{n}" for folder in "abc" for n in range(20)]


def lines_in(root):
    return {line for path in root.rglob("*") if path.is_file() for line in path.read_text().splitlines()}


class World:
    """Every line is unique, and says who wrote it. Only `destroy` makes a command touch one of the user's."""

    def __init__(self, dev, seed):
        self.dev, self.rng, self.numbers = dev, random.Random(seed), itertools.count()
        # How often a destruction really took a line, which the files that it chose need not have.
        self.losses = 0
        for name in FILES:
            dev.put(name, "".join(self.line(who) + "\n" for who in ["user", "agent"] * 6))
        self.users = {line for line in lines_in(dev.project) if line.startswith("user")}
        self.in_copy = dev.start("copy", *COPY, "--checkpoints", "999")
        self.in_live = dev.start("live", *RW, "--checkpoints", "999")
        self.copy = dev.home / "state/sessions/copy/copy"
        self.killed = 0

    def line(self, who):
        return f"{who} {next(self.numbers)}"

    def some(self, root):
        names = sorted(str(path.relative_to(root)) for path in root.glob("*/[0-9]*") if path.is_file())
        return self.rng.sample(names, self.rng.randint(1, len(names) // 2))

    def user_edits(self):
        for name in self.some(self.dev.project)[:5] + [f"a/{next(self.numbers)}"]:
            path = self.dev.project / name
            lines = path.read_text().splitlines() if path.exists() else []
            at = self.rng.randint(0, len(lines))
            self.users -= set(lines[at:at + (width := self.rng.randint(0, 1))])
            lines[at:at + width] = [new := self.line("user")]
            self.users.add(new)
            self.dev.put(name, "".join(line + "\n" for line in lines))

    def agent_edits(self, run, root):
        run("; ".join(f"sed -i '{self.rng.randint(1, 12)}s/^agent.*/{self.line('agent')}/' {name}" for name in self.some(root))
            + f"; echo {self.line('agent')} >b/{next(self.numbers)}")

    def act(self, watched, *words):
        """Runs it to its end, or kills it once it has begun to write."""
        def stamps():
            return [(watched / folder).stat().st_mtime_ns for folder in "abc" if (watched / folder).exists()]
        before, deadly, delay = stamps(), self.rng.random() < 0.6, self.rng.random() / 300
        process = self.dev.popen(*words)
        while deadly and process.poll() is None:
            if stamps() != before:
                time.sleep(delay)
                process.kill()
                break
        errors = process.communicate()[1]
        assert process.returncode in (0, 1, -9), errors
        self.killed += process.returncode == -9

    def last(self):
        return self.dev.json("checkpoints")[-1]

    def settle_conflicts(self):
        """In the user's favour."""
        for line in self.dev.run("sync", "copy").stderr.splitlines():
            if "conflict" in line:
                name = line.split()[2]
                source = self.dev.project / name
                self.dev.write(self.copy / name, source.read_text()) if source.exists() else (self.copy / name).unlink()
        self.dev.ok("sync", "copy")

    def undo_to_the_end(self):
        while (last := self.last())["action"] != "undo" or last["interrupted"]:
            self.act(self.dev.project, "undo")
            self.user_adds()

    def user_adds(self):
        self.users.add(line := self.line("user"))
        self.dev.put(f"c/{next(self.numbers)}", line + "\n")

    def apply(self):
        self.agent_edits(self.in_copy, self.copy)
        self.user_edits()
        self.act(self.dev.project, "apply", "copy")

    def sync(self):
        self.user_edits()
        self.act(self.copy, "sync", "copy")
        self.settle_conflicts()

    def undo(self):
        self.agent_edits(self.in_live, self.dev.project)
        self.user_edits()
        self.undo_to_the_end()

    def destroy(self):
        names = self.some(self.dev.project)
        if self.rng.random() < 0.5:
            self.in_live(f"rm -r {self.rng.choice('ab')}; for f in {' '.join(names)}; do rm -f $f; done")
        else:
            self.settle_conflicts()
            self.in_copy(f"rm {names[0]}; echo junk | tee {' '.join(names[1:])}")
            self.dev.ok("apply", "copy")
        self.losses += not self.users <= lines_in(self.dev.project)
        self.undo_to_the_end()
        if self.dev.json("checkpoints")[-2]["action"] == "apply":
            self.dev.ok("undo", "copy")


def test_no_line_that_the_user_wrote_is_lost(one_dev, request):
    world = World(one_dev, request.config.getoption("--seed"))
    for step in range(40):
        action = world.rng.choice([world.apply, world.apply, world.sync, world.undo, world.destroy])
        action()
        assert world.users - lines_in(one_dev.project) == set(), f"step {step}: {action.__name__}"
    assert world.losses > 0
    world.settle_conflicts()
    one_dev.ok("apply", "copy")
    assert world.users <= lines_in(one_dev.project) == lines_in(world.copy)
    assert world.killed > 0 and not list(one_dev.project.rglob(".ironctl*"))


def test_a_save_during_apply_is_never_overwritten(one_dev):
    for n in range(400):
        one_dev.put(f"{n:03}", "old\nmiddle\nend\n")
    one_dev.start("s", *COPY)("sed -i s/old/new/ *")
    saved, applying = [], True

    def save():
        for n in itertools.count():
            if not applying:
                return
            with open(one_dev.project / f"{n * 37 % 400:03}", "a") as file:
                file.write(f"user {n}\n")
            saved.append(f"user {n}")

    editor = threading.Thread(target=save)
    editor.start()
    done = one_dev.run("apply", "s")
    applying = False
    editor.join()
    assert done.returncode in (0, 1) and set(saved) <= lines_in(one_dev.project)
    one_dev.ok("apply", "s")
    assert set(saved) <= lines_in(one_dev.project)
    assert all((one_dev.project / f"{n:03}").read_text()[:3] == "new" for n in range(400))
