"""The benchmarks treat ironctl and its peers alike."""

from bench.rig import Rig


def test_a_peer_gets_no_variable_that_would_slow_it_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "/etc/ssl/certs/ca-certificates.crt")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    names = {line.partition("=")[0] for line in Rig(tmp_path).run("env").splitlines()}
    assert "PATH" in names
    assert not names & {"NODE_EXTRA_CA_CERTS", "PYTHONDONTWRITEBYTECODE"}
