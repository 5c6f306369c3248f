"""Scans of Dockerfiles. The points are model-labelled, from docs/scan-sources.md."""

import pytest

from scanning import refusal, score, scores

BEST = f"FROM alpine:3@sha256:{'a' * 64} AS base\nHEALTHCHECK --interval=5s CMD true\nUSER app\n"


@pytest.mark.parametrize("more, lost", [
    ("", {}),
    ("USER 0:1000", {"user": 0}),
    ("ARG U=1000\nUSER $U", {"user": 0}),
    ("ENV U=1000\nUSER ${U}:$GROUP", {}),
    ("ENV U=root\nuser \"$U\"", {"user": 0}),
    ("FROM Base", {}),
    ("FROM scratch", {"user": 0, "healthcheck": 0}),
    ("FROM localhost:5000/app", {"user": 0, "base.pinned": 0, "healthcheck": 0}),
    ("FROM distroless/static:nonroot", {"user": 20, "base.pinned": 14, "healthcheck": 0}),
    ("FROM node:${V:-20}", {"user": 0, "base.pinned": 0, "healthcheck": 0}),
    ("HEALTHCHECK none", {"healthcheck": 0}),
    ("ENV A=1 \\\n# why\n  DB_PASSWORD=hunter2", {"secrets": 0}),
    ("ENV api_key hunter2 again", {"secrets": 0}),
    ("ARG NPM_TOKEN=hunter2", {"secrets": 0}),
    ("ENV STRIPE_KEY=sk_live_hunter2", {"secrets": 0}),
    ("ENV DATABASE_URL=postgres://u:hunter2@db/x", {"secrets": 0}),
    ('ENV DB_PASSWORD="hunter2$word"', {"secrets": 0}),
    ("ENV MAX_TOKEN_LENGTH=512 TOKEN_URL=https://a.test/t REPO=ssh://git@a.test:22/r DB=postgres://u:$PASS@db", {}),
    ("ENV TOKEN=${TOKEN:-hunter2}", {"secrets": 0}),
    ("ARG TOKEN\nENV TOKEN=$TOKEN PASSWORD_FILE=/p GPG_KEY=AB12 TOKENIZERS_PARALLELISM=2 SECRET=''", {}),
    ("ADD a.tar /", {"add": 8}),
    ('ADD ["a", "https://me:hunter2@app.invalid/b", "/"]', {"add": 0}),
    ("RUN true && /bin/chmod -R 0777 /app", {"permissions": 0}),
    ("RUN <<EOF\n# USER root\nchmod o+w /app\nEOF", {"permissions": 0}),
    ("COPY --chmod=a=rwx a /a", {"permissions": 0}),
    ("COPY <<EOF /notes\nUSER root\nEOF\nRUN chmod 755 /777 && chmod o-w,u+w /a", {}),
    ("RUN apt-get update && apt-get -y install curl\nRUN rm -rf /var/lib/apt/lists/*", {"bloat": 2}),
    ("RUN apt-get install -y curl && rm -rf /var/lib/apt/lists/* && apk --no-cache add a; dnf install a; dnf clean all", {}),
    ("RUN --mount=type=cache,target=/var/cache/apk apk add curl", {}),
    ("FROM debian AS build\nRUN apt install gcc\nFROM base", {}),
], ids=range(30))
def test_points(me, more, lost):
    report = me.json("scan", "--dockerfile", me.write("Dockerfile", BEST + more), "--fix")
    assert {each["key"].removeprefix("dockerfile."): each["score"] for each in report["dimensions"]
            if each["score"] < each["max"]} == lost
    assert report["mode"] == "dockerfile" and "hunter2" not in str(report)


def test_findings_have_their_lines(me):
    text = "# syntax=x\n\nFROM a\nRUN a \\\n  b\nADD a b\nENV PASSWORD=x\nRUN chmod 777 a\nRUN apk add a\nUSER root\n"
    report = me.json("scan", "--dockerfile", me.write("Dockerfile", text))
    assert [each["line"] for each in report["dimensions"]] == [10, 3, 7, 6, 8, 3, 9]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(me, encoding):
    text = "# escape=`\n" + BEST.lower() + "env A=C:\\ `\n  B=2\n"
    assert score(me, "--dockerfile", "-", input=text.replace("\n", "\r\n").encode(encoding)) == 100


def test_several_files_share_one_gate(me):
    me.write("a", BEST)
    me.write("b", "FROM a")
    assert scores(me.json("scan", "--dockerfile", "a", "b")) == {"a": 100, "b": 47}
    done = me.run("scan", "--dockerfile", "a", "b", "--min-score", "48")
    assert done.returncode == 1 and "Secrets" in done.stdout
    assert "only with another" in refusal(me, "--compare", "dockerfile:a", me.write("c.yaml", "services: {a: {}}"))


@pytest.mark.parametrize("text, cause", [
    ("", "f:1: there is no FROM"), ("FROM a\nRUM x", "f:2: 'RUM' is no instruction. Did you mean 'RUN'?"),
    ("FROM a\nRUN <<EOF\nUSER app", "f:2: no line 'EOF'"), ("FROM a\n\nUSER 'app", "f:3: a closing ' is missing"),
    ("USER app\nFROM a", "f:1: USER comes before"), ("FROM a\n" * 1001, "1000 stages"), ("#" * (5 << 20), "limit of 4194304"),
], ids=range(7))
def test_bad_input_names_its_cause(me, text, cause):
    assert cause in refusal(me, "--dockerfile", me.write("f", text))
