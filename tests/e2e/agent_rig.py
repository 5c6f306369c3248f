"""The makers' own agents, with a made-up key and a home of their own, in a network namespace that has only loopback."""

import json
import os
import subprocess
import sys

import pytest

from driver import ROOT

KEY = "sk-ant-api03-" + "MadeUp" * 8
# For each: its packages, its arguments for one prompt with nobody to ask, and its tools to run and to read.
AGENTS = {
    "claude": ("editors", ["-p", "go", "--allowedTools", "Bash,Read,Write,Monitor"], ("Bash", "command"), ("Read", "file_path")),
    "codex": ("editors", ["exec", "go"], ("exec_command", "cmd"), ("view_image", "path")),
    "gemini": ("editors", ["-m", "gemini-2.5-flash", "--yolo", "-p", "go"], ("run_shell_command", "command"),
               ("read_file", "file_path")),
    "opencode": ("agents", ["run", "go"], ("bash", "command"), ("read", "filePath")),
    "copilot": ("agents", ["--allow-all-tools", "--allow-all-paths", "-p", "go"], ("bash", "command"), ("view", "path")),
}


def each_agent(*names):
    """Claude Code is in every run, and the rest take --agents."""
    return pytest.mark.parametrize("agent", [pytest.param(name, marks=[pytest.mark.agents] * (name != "claude"))
                                             for name in names or AGENTS], indirect=True)


class AgentRig:
    def __init__(self, user, name):
        if os.geteuid() != 0:
            pytest.skip("only root can give an ordinary user a network namespace and subordinate ids")
        self.user, self.name = user, name
        packages, self.headless, self.shell_tool, self.read_tool = AGENTS[name]
        self.folder = user.mkdir("model")
        self.script()
        self.model = subprocess.Popen(["unshare", "-n", sys.executable, "-m", "harness.model", self.folder], cwd=ROOT / "tests",
                                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={"PATH": os.environ["PATH"]})
        url = "http://" + self.model.stdout.readline().strip()
        # As `npm install -g` would leave it, in the home.
        modules = user.mkdir("home/.npm-global/lib/node_modules")
        source = ROOT / "tests/clients" / packages / "node_modules"
        (user.mkdir("home/.npm-global/bin") / name).symlink_to(modules / (source / ".bin" / name).resolve().relative_to(source))
        self.plain_prefix = user.prefix
        user.prefix = ["nsenter", "-t", str(self.model.pid), "-n", "unshare", "-m", "sh", "-ec",
                       f'mount --bind -o ro {source} {modules}; exec "$@"', "sh", *user.prefix]
        user.env |= {"PATH": f"{user.user_home}/.npm-global/bin:/usr/bin:/bin", "SHELL": "/bin/bash",
                     "TMPDIR": str(user.mkdir("tmp"))}
        getattr(self, "point_" + name)(url)
        user.put("README", "A project.\n")
        user.put("sub/file")
        user.put(".gitignore", "*.log\n")
        user.shell("git init -qb main; git add .; git commit -qm first")

    def point_claude(self, url):
        self.user.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        self.user.write("home/.claude.json", json.dumps({
            "hasCompletedOnboarding": True, "theme": "dark",
            "projects": {str(self.user.project): {"hasTrustDialogAccepted": True}}}))

    def point_codex(self, url):
        self.user.env["MODEL_KEY"] = KEY
        self.user.write("home/.codex/config.toml", f"""model = "fake"\nmodel_provider = "fake"\n
[model_providers.fake]\nname = "fake"\nbase_url = "{url}/v1"\nwire_api = "responses"\nenv_key = "MODEL_KEY"\n""")

    def point_gemini(self, url):
        self.user.env |= {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_API_KEY": KEY}
        self.user.write("home/.gemini/settings.json", '{"security": {"auth": {"selectedType": "gemini-api-key"}}}')

    def point_opencode(self, url):
        self.user.env |= {f"OPENCODE_DISABLE_{part}": "1" for part in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS")}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url + "/v1", "apiKey": KEY}, "models": {"m": {}}}
        self.user.write("home/.config/opencode/opencode.json", json.dumps(
            {"$schema": "https://opencode.ai/config.json", "model": "fake/m", "provider": {"fake": provider},
             "permission": {"external_directory": "allow"}}))

    def point_copilot(self, url):
        self.user.env |= {"COPILOT_PROVIDER_BASE_URL": url + "/v1", "COPILOT_PROVIDER_API_KEY": KEY, "COPILOT_MODEL": "m",
                          "COPILOT_OFFLINE": "true"}

    def command(self, text, **more):
        tool, key = self.shell_tool
        return [tool, {key: text} | ({} if self.name == "codex" else {"description": "A step"}) | more]

    def read(self, path):
        return [self.read_tool[0], {self.read_tool[1]: str(path)}]

    def script(self, *steps):
        (self.folder / "script.json").write_text(json.dumps(steps))
        (self.folder / "requests.jsonl").write_text("")

    def requests(self):
        return [json.loads(line) for line in (self.folder / "requests.jsonl").read_text().splitlines()]

    def results(self):
        """What the model was told of each step."""
        return [str(result) for result in max((request["results"] for request in self.requests()), key=len)]

    def on_host(self, *more):
        done = self.user.host([self.name, *self.headless, *more])
        assert done.returncode == 0, done.stdout + done.stderr
        return self.results()

    def close(self):
        self.user.prefix = self.plain_prefix
        self.model.communicate()
