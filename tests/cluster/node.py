"""A cluster of one node: the real control plane, kubelet, kube-proxy and containerd, with dnsmasq for its DNS."""

import json
import signal
import ssl
import subprocess
import threading
import urllib.request
from pathlib import Path

from harness import images, web
from harness.processes import eventually

BUILD = Path(__file__).resolve().parents[2] / "build"
# These exist only in the test's network namespace.
NODE, PODS, SERVICES = "10.200.0.1", "10.200.0.0/24", "10.201.0.0/24"

CONTAINERD = """version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:t"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
"""
NETWORK = {"cniVersion": "1.0.0", "name": "pods", "type": "bridge", "bridge": "pods", "isDefaultGateway": True,
           "hairpinMode": True, "ipam": {"type": "host-local", "subnet": PODS, "gateway": NODE}}
KUBELET = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "failSwapOn": False,
           "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
           "authorization": {"mode": "AlwaysAllow"}, "clusterDNS": [NODE], "clusterDomain": "cluster.local", "resolvConf": "",
           "oomScoreAdj": 0, "localStorageCapacityIsolation": False, "evictionHard": {"memory.available": "1Mi"},
           "imageGCHighThresholdPercent": 100, "volumePluginDir": "/var/lib/volume-plugins", "syncFrequency": "3s"}


class Node:
    def __init__(self, folder):
        self.folder, self.ended = folder, threading.Event()
        self.env = {"PATH": f"{BUILD}/cluster-tools/bin:{BUILD}/scan-tools/bin:/usr/sbin:/usr/bin", "HOME": str(folder),
                    "KUBECONFIG": str(folder / "kubeconfig")}
        self.certificate, key = web.make_certificate(folder)
        self.run("sh", "-ec", f"ip link add pods type bridge; ip address add {NODE}/24 dev pods; ip link set pods up; "
                              f"ip route add {SERVICES} dev pods")
        config = self.write("kubeconfig", {
            "apiVersion": "v1", "kind": "Config", "current-context": "it", "users": [{"name": "it", "user": {"token": "admin"}}],
            "clusters": [{"name": "it", "cluster": {"server": "https://127.0.0.1:6443",
                                                    "certificate-authority": str(self.certificate)}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}]})
        self.write("cni/pods.conf", NETWORK)
        self.write("hosts/pods", "")
        self.start("containerd", "--config", self.write("containerd.toml", CONTAINERD.format(folder=folder)))
        self.start("etcd", f"--data-dir={folder}/etcd")
        self.start("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", f"--advertise-address={NODE}", "--allow-privileged",
                   f"--tls-cert-file={self.certificate}", f"--tls-private-key-file={key}", "--service-account-issuer=test",
                   f"--service-account-key-file={self.certificate}", f"--service-account-signing-key-file={key}",
                   f"--token-auth-file={self.write('tokens', 'admin,admin,1,system:masters')}",
                   f"--service-cluster-ip-range={SERVICES}", "--kubelet-preferred-address-types=InternalIP")
        assert eventually(lambda: self.get("/api/v1/namespaces/default"), 120)
        for name in ("kube-controller-manager", "kube-scheduler"):
            self.start(name, f"--kubeconfig={config}", "--leader-elect=false", "--secure-port=0")
        self.load(images.layout([images.busybox()], config={"Entrypoint": ["/bin/busybox", "sleep", "1d"]}).archive(),
                  "--base-name=localhost/pause")
        self.start("kubelet", f"--kubeconfig={config}", f"--config={self.write('kubelet.json', KUBELET)}", f"--node-ip={NODE}")
        self.start("kube-proxy", f"--kubeconfig={config}", "--proxy-mode=nftables", f"--cluster-cidr={PODS}", "--oom-score-adj=0",
                   "--conntrack-max-per-core=0")
        self.dns = self.start("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/local/",
                              f"--addn-hosts={folder}/hosts/pods")
        threading.Thread(target=self.publish_names, daemon=True).start()
        assert eventually(lambda: self.get("/api/v1/nodes")["items"], 120), (folder / "kubelet.log").read_text()[-3000:]
        self.run("kubectl", "wait", "--for=condition=Ready", "node", "--all", "--timeout=120s")
        assert eventually(lambda: self.get("/api/v1/namespaces/default/serviceaccounts/default"))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def start(self, *argv):
        """It ends with the PID namespace."""
        with (self.folder / f"{argv[0]}.log").open("w") as log:
            return subprocess.Popen(argv, env=self.env, cwd=self.folder, stdout=log, stderr=log)

    def attempt(self, *argv, input=b""):
        return subprocess.run(argv, env=self.env, input=input, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def run(self, *argv, input=b""):
        done = self.attempt(*argv, input=input)
        assert done.returncode == 0, done.stdout.decode() + self.attempt("kubectl", "get", "events").stdout.decode()[-3000:]
        return done.stdout.decode()

    def load(self, archive, *flags):
        self.run("ctr", "--namespace=k8s.io", "images", "import", *flags, "-", input=archive)

    def apply(self, manifest):
        self.run("kubectl", "apply", "-f", "-", input=json.dumps(manifest).encode())

    def get(self, path):
        request = urllib.request.Request("https://127.0.0.1:6443" + path, headers={"Authorization": "Bearer admin"})
        try:
            return json.load(urllib.request.urlopen(request, context=ssl.create_default_context(cafile=self.certificate)))
        except OSError:
            return None

    def publish_names(self):
        """What CoreDNS does for a headless Service."""
        known = ""
        while not self.ended.wait(0.5):
            slices = (self.get("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices") or {"items": []})["items"]
            names = "".join(f"{point['addresses'][0]} {point['hostname']}."
                            f"{part['metadata']['labels']['kubernetes.io/service-name']}.default.svc.cluster.local\n"
                            for part in slices for point in part.get("endpoints") or []
                            if point.get("hostname") and point["conditions"]["ready"])
            if names != known:
                self.write("hosts/pods", known := names)
                self.dns.send_signal(signal.SIGHUP)
