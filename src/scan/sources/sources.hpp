#pragma once

#include <functional>

#include "base/process.hpp"
#include "scan/sources/workloads.hpp"

// The formats in which a workload can be defined. Each is a file beside this one, and a row of one table.
namespace ironctl::scan {

// A program that runs code of the scanned project, and so must not run on the host.
struct ConfinedRun {
  std::string folder;  // where it starts. It sees this read-only, has a /tmp, and has no network
  std::string program;
  std::string script;  // for sh, with the program as $0
  std::vector<std::string> arguments;
};

// What the user has said besides the path.
struct Request {
  std::optional<std::string> service;
  bool all = false;         // every service of a Compose file
  bool discovered = false;  // the path was found in a repository, and not named
  std::vector<std::string> values_files;
  std::vector<std::string> excluded;
  std::map<std::string, std::string, std::less<>> programs;  // where a helper is, by its usual name
  std::function<ProgramOutput(const ConfinedRun&)> run_confined;
};

// Both throw with the file, the line and the cause. To find nothing is no error for them.
using DocumentReader = void (*)(const Node& document, Workloads& found);
using PathLoader = void (*)(const std::string& path, const Request& request, Workloads& found);

struct Source {
  std::string_view name;        // its flag, without the dashes
  std::string_view value_name;  // empty if the operands are its paths
  std::string_view help;
  std::string_view wanted;  // completes "PATH has no "
  DocumentReader read = nullptr;
  PathLoader load = nullptr;  // if a path is more than a file, or a folder, of documents to `read`
  bool has_pods = false;

  // How it is found in a repository: by a file's name, or by a document in a file that has a marker.
  bool (*owns_name)(std::string_view name) = nullptr;
  std::vector<std::string_view> markers;
  bool (*owns_document)(const Node& document) = nullptr;
  // Where the markers are everyday words, the file must have one of these too.
  std::vector<std::string_view> second_markers;
};

// Where two could own a document, the earlier does.
const std::vector<Source>& all_sources();
// There must be one.
const Source& source_named(std::string_view name);

// At least one posture, or it throws.
Postures read_source(const Source& source, const std::string& path, const Request& request);

// The path itself, or the wanted files below a folder.
std::vector<std::string> files_at(const std::string& path, bool (*wanted)(std::string_view name),
                                  const Request& request);
// A file, or "-" for stdin.
void read_file_with(DocumentReader read, const std::string& path, Workloads& found);

Source admission_source();
Source app_runner_source();
Source azure_source();
Source bicep_source();
Source bundle_source();
Source cdk_source();
Source cloud_run_source();
Source cloudformation_source();
Source compose_source();
Source dockerfile_source();
Source ecs_source();
Source helm_source();
Source kubernetes_source();
Source kustomize_source();
Source nomad_source();
Source openshift_source();
Source pulumi_source();
Source sam_source();
Source terraform_source();

}  // namespace ironctl::scan
