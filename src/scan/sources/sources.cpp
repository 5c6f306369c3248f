#include "scan/sources/sources.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/files.hpp"
#include "scan/input/documents.hpp"
#include "scan/input/walk.hpp"

namespace ironctl::scan {

const std::vector<Source>& all_sources() {
  static const std::vector<Source> kSources{
      compose_source(), bundle_source(),         cloud_run_source(), openshift_source(), kubernetes_source(),
      helm_source(),    kustomize_source(),      admission_source(), terraform_source(), pulumi_source(),
      sam_source(),     cloudformation_source(), cdk_source(),       azure_source(),     bicep_source(),
      ecs_source(),     app_runner_source(),     nomad_source(),     dockerfile_source()};
  return kSources;
}

const Source& source_named(std::string_view name) {
  return *std::find_if(all_sources().begin(), all_sources().end(),
                       [&](const Source& source) { return source.name == name; });
}

std::vector<std::string> files_at(const std::string& path, bool (*wanted)(std::string_view name),
                                  const Request& request) {
  return path != "-" && is_directory(path) ? find_files(path, wanted, request.excluded) : std::vector{path};
}

void read_file_with(DocumentReader read, const std::string& path, Workloads& found) {
  read_documents(read_input(path), input_name(path),
                 [&](const NodePtr& document) { read(*document, found); });
}

Postures read_source(const Source& source, const std::string& path, const Request& request) {
  Workloads found(source.name);
  if (source.load != nullptr) {
    source.load(path, request, found);
  } else {
    for (const std::string& file : files_at(path, is_document_name, request))
      read_file_with(source.read, file, found);
  }
  if (found.size() == 0) throw Error(fmt::format("{} has no {}", input_name(path), source.wanted));
  return found.take();
}

}  // namespace ironctl::scan
