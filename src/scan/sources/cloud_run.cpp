#include <algorithm>

#include "scan/input/expressions.hpp"
#include "scan/readings.hpp"
#include "scan/sources/pod.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

constexpr Advice kCloudRunAdvice{"securityContext.runAsUser: 65532",
                                 "add no capability",
                                 "leave seccompProfile out",
                                 "",
                                 "securityContext.readOnlyRootFilesystem: true",
                                 "mount no hostPath",
                                 "leave the host fields out"};

bool has_cloud_run_version(const Node& document) {
  const std::string& version = document.peek("apiVersion").value;
  return version.starts_with("serving.knative.dev/") || version.starts_with("run.googleapis.com/");
}

// On a cluster of one's own, a Knative Service has only the guarantees of a pod.
bool is_for_cloud_run(const Node& document) {
  const auto names_google = [&](std::string_view path) {
    const Node::Members& keys = document.peek(path).members;
    return std::any_of(keys.begin(), keys.end(), [](const auto& each) {
      return each.first.starts_with("run.googleapis.com/") || each.first == "cloud.googleapis.com/location";
    });
  };
  return has_cloud_run_version(document) &&
         (document.peek("apiVersion").value.starts_with("run.") || names_google("metadata.annotations") ||
          names_google("metadata.labels") || names_google("spec.template.metadata.annotations"));
}

void read_cloud_run(const Node& document, Workloads& found) {
  for (const NodePtr& item : document.items) read_cloud_run(*item, found);
  for (const NodePtr& item : document.peek("items").items) read_cloud_run(*item, found);
  const size_t first = found.size();
  // Any other workload beside the services is graded as the pod that it is.
  if (document.kind == Node::Kind::kMap && !document.peek("items"))
    read_manifest(*hide_expressions(document, placeholder_in), found);
  if (!has_cloud_run_version(document)) return;
  const Node& environment =
      document.peek("spec.template.metadata.annotations")["run.googleapis.com/execution-environment"];
  for (Posture& posture : found.since(first)) {
    if (posture.origin.syntax != Syntax::kKubernetes) continue;
    apply_managed_platform(posture, "Cloud Run");
    if (posture.capabilities.value == Baseline::kDefaults || posture.origin.pod.capabilities_absent)
      posture.capabilities = {
          posture.named_capabilities.empty() ? Baseline::kAllDropped : Baseline::kDefaults, "on Cloud Run",
          posture.capabilities.place};
    if (environment.value == "gen1") posture.runtime = "runsc";
    posture.origin = {.syntax = Syntax::kAdvised, .advice = &kCloudRunAdvice};
    // They are about settings that Cloud Run does not have.
    posture.notes.clear();
  }
}

}  // namespace

Source cloud_run_source() {
  return {.name = "cloudrun",
          .value_name = "PATH",
          .help = "Grade Cloud Run services and jobs, in a file or a folder",
          .wanted = "Cloud Run service or job",
          .read = read_cloud_run,
          .owns_document = is_for_cloud_run};
}

}  // namespace ironctl::scan
