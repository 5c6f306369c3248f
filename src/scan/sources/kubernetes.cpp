#include "scan/sources/pod.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

bool is_kubernetes_object(const Node& document) {
  return (document.peek("kind") && document.peek("apiVersion")) ||
         (!document.items.empty() && is_kubernetes_object(*document.items[0]));
}

bool is_openshift_object(const Node& document) {
  const std::string& kind = document.peek("kind").value;
  return kind == "DeploymentConfig" || (kind == "Template" && document.peek("objects"));
}

}  // namespace

Source kubernetes_source() {
  return {.name = "k8s",
          .value_name = "FILE",
          .help = "Grade Kubernetes manifests, in a file or a folder; - is stdin",
          .wanted = "workload with containers. For a Compose file, use --compose",
          .read = read_manifest,
          .has_pods = true,
          .markers = {"containers:", "containers :", "\"containers\"", "'containers'", "tekton.dev/",
                      "argoproj.io/", "HelmRelease"},
          .owns_document = is_kubernetes_object};
}

Source openshift_source() {
  Source source = kubernetes_source();
  source.name = "openshift";
  source.value_name = "PATH";
  source.help = "Grade OpenShift manifests and templates, in a file or a folder";
  source.markers = {};
  source.owns_document = is_openshift_object;
  return source;
}

}  // namespace ironctl::scan
