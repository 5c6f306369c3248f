#include "scan/sources/kustomize.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/files.hpp"
#include "scan/input/walk.hpp"
#include "scan/sources/helpers.hpp"
#include "scan/sources/pod.hpp"

namespace ironctl::scan {
namespace {

bool is_kustomization_name(std::string_view name) {
  return std::find(kKustomizationNames.begin(), kKustomizationNames.end(), name) != kKustomizationNames.end();
}

std::string kustomization_at(const std::string& path) {
  if (is_kustomization_name(base_name(path)) && !is_directory(path)) return path;
  for (const std::string_view name : kKustomizationNames) {
    if (exists(path_below(path, name))) return path_below(path, name);
  }
  throw Error(fmt::format("{} is no folder with a kustomization.yaml. For plain manifests, use --k8s", path));
}

void load_kustomization(const std::string& path, const Request& request, Workloads& found) {
  const std::string file = kustomization_at(path);
  const Helper helper =
      find_helper(request, {"kustomize", "kubectl"}, "give the output of `kustomize build` to --k8s");
  const std::string output =
      run_helper(helper, {helper.name == "kubectl" ? "kustomize" : "build", directory_of(as_argument(file))});
  read_generated(read_manifest, output, file, found);
}

}  // namespace

Source kustomize_source() {
  return {.name = "kustomize",
          .value_name = "DIR",
          .help = "Grade what `kustomize build` makes of a folder",
          .wanted = "workload with containers",
          .load = load_kustomization,
          .has_pods = true,
          .owns_name = is_kustomization_name};
}

}  // namespace ironctl::scan
