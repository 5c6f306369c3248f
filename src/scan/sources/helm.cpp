#include "base/files.hpp"
#include "base/text.hpp"
#include "scan/input/documents.hpp"
#include "scan/input/walk.hpp"
#include "scan/sources/helpers.hpp"
#include "scan/sources/pod.hpp"

namespace ironctl::scan {
namespace {

// helm reads the flag's value as a line of CSV.
std::string values_flag(const std::string& path) {
  std::string flag = "--values=\"";
  for (const char c : as_argument(path)) flag.append(c == '"' ? 2 : 1, c);
  return flag + "\"";
}

// `named` starts with the chart's name. A template in an archive is no file that a person could open.
std::string template_file(const std::string& chart, std::string_view named) {
  if (!is_directory(chart)) return chart;
  const std::string file = path_below(chart, named.substr(named.find('/') + 1));
  return !named.empty() && exists(file) ? file : path_below(chart, "Chart.yaml");
}

void load_chart(const std::string& path, const Request& request, Workloads& found) {
  const std::string chart =
      base_name(path) == "Chart.yaml" ? directory_of(path) + (path == "Chart.yaml" ? "." : "") : path;
  std::vector<std::string> arguments{"template", "release", as_argument(chart)};
  for (const std::string& file : request.values_files) arguments.push_back(values_flag(file));
  const Helper helm = find_helper(request, {"helm"}, "give the output of `helm template` to --k8s");
  const std::string output = "\n" + run_helper(helm, arguments);

  constexpr std::string_view kHeading = "\n---\n# Source: ";
  for (std::string_view rest = output; !rest.empty();) {
    const std::string_view part = rest.substr(0, rest.find(kHeading, 1));
    const std::string_view named = part.starts_with(kHeading) ? part.substr(kHeading.size()) : "";
    rest.remove_prefix(part.size());
    read_generated(read_manifest, part, template_file(chart, named.substr(0, named.find('\n'))), found);
  }
  if (found.size() > 0 || !request.discovered || !exists(path_below(chart, "templates"))) return;
  for (const std::string& file : find_files(path_below(chart, "templates"), is_document_name, {})) {
    if (contains(read_regular_file(file), "containers:"))
      return found.add_unseen(chart, whole_file(file),
                              "the default values render no workload; use --helm with --values");
  }
}

}  // namespace

Source helm_source() {
  return {.name = "helm",
          .value_name = "PATH",
          .help = "Grade a Helm chart's folder or archive, as `helm template` renders it",
          .wanted = "workload with containers under these values",
          .load = load_chart,
          .has_pods = true,
          .owns_name = [](std::string_view name) { return name == "Chart.yaml"; }};
}

}  // namespace ironctl::scan
