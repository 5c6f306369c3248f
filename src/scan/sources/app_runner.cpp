#include "scan/sources/app_runner.hpp"

#include "scan/readings.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {
namespace {

constexpr Advice kAppRunnerAdvice{};

const Node& app_runner_service_in(const Node& document) {
  return document.loose("Service").kind == Node::Kind::kMap ? document.loose("Service") : document;
}

bool is_app_runner_document(const Node& document) {
  return document.kind == Node::Kind::kMap && app_runner_service_in(document).loose("ServiceName") &&
         app_runner_service_in(document).loose("SourceConfiguration");
}

void read_app_runner(const Node& document, Workloads& found) {
  for (const NodePtr& item : document.items) read_app_runner(*item, found);
  if (!is_app_runner_document(document)) return;
  const Node& name = app_runner_service_in(document).loose("ServiceName");
  add_app_runner_service("service " + short_name(name), name.place, found);
}

}  // namespace

void add_app_runner_service(std::string name, const Place& place, Workloads& found) {
  Posture posture{.target = std::move(name),
                  .place = place,
                  .origin = {.syntax = Syntax::kAdvised, .advice = &kAppRunnerAdvice}};
  posture.user = {User::kUnknown, "the image decides"};
  posture.capabilities = {Baseline::kDefaults, "App Runner cannot drop any"};
  posture.read_only = {Answer::kNo, "App Runner has no such setting"};
  apply_managed_platform(posture, "App Runner");
  found.add(std::move(posture));
}

Source app_runner_source() {
  return {.name = "app-runner",
          .value_name = "PATH",
          .help = "Grade the JSON of `aws apprunner describe-service`, in a file or a folder",
          .wanted = "App Runner service with a ServiceName and a SourceConfiguration",
          .read = read_app_runner,
          .markers = {"SourceConfiguration"},
          .owns_document = is_app_runner_document};
}

}  // namespace ironctl::scan
