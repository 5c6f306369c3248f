#include "base/files.hpp"
#include "base/text.hpp"
#include "scan/input/walk.hpp"
#include "scan/sources/helpers.hpp"

namespace ironctl::scan {
namespace {

// Each template follows a record separator, which JSON cannot hold, and a line with its name.
constexpr const char* kSynthScript = R"(
export CDK_DISABLE_CLI_TELEMETRY=true CDK_DISABLE_VERSION_CHECK=true AWS_EC2_METADATA_DISABLED=true
"$0" synth --quiet --no-notices --no-lookups --output /tmp/cdk.out >&2 || exit
find /tmp/cdk.out -type f -name '*.template.json' | sort | while read -r file; do
  printf '\036%s\n' "${file##*/}" && cat "$file" || exit
done)";

void synthesise(const std::string& app_file, const Request& request, Workloads& found) {
  constexpr std::string_view kInstead = "run `cdk synth` yourself and give cdk.out to --cdk";
  const std::string folder = real_path(directory_of(app_file) + ".");
  const auto own =
      request.programs.contains("cdk") ? std::nullopt : find_program(folder + "/node_modules/.bin/cdk");
  const Helper cdk = own ? Helper{"cdk", *own} : find_helper(request, {"cdk"}, kInstead);
  const std::string output = run_helper_confined(cdk, {folder, cdk.program, kSynthScript}, request, kInstead);
  for (const std::string& part : split(output, '\036')) {
    const size_t first = found.size();
    read_generated(source_named("cloudformation").read, std::string_view(part).substr(part.find('\n') + 1),
                   app_file, found);
    const std::string stack = part.substr(0, std::min<size_t>(part.find('.'), 256));
    for (Posture& posture : found.since(first)) posture.target.insert(0, stack + "/");
  }
}

void load_cdk(const std::string& path, const Request& request, Workloads& found) {
  const std::string app_file = base_name(path) == "cdk.json" ? path : path_below(path, "cdk.json");
  if (exists(app_file)) return synthesise(app_file, request, found);
  const auto wanted = [](std::string_view name) { return name.ends_with(".template.json"); };
  for (const std::string& file : files_at(path, wanted, request))
    read_file_with(source_named("cloudformation").read, file, found);
}

}  // namespace

Source cdk_source() {
  return {.name = "cdk",
          .value_name = "PATH",
          .help = "Grade a CDK app, which is synthesised in a sandbox, or its cdk.out, or a template",
          .wanted = "AWS::ECS::TaskDefinition or AWS::AppRunner::Service",
          .load = load_cdk,
          .owns_name = [](std::string_view name) { return name == "cdk.json"; }};
}

}  // namespace ironctl::scan
