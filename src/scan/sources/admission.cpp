#include "scan/sources/admission.hpp"

#include <fmt/core.h>

#include "scan/input/documents.hpp"
#include "scan/sources/pod.hpp"
#include "scan/sources/sources.hpp"

namespace ironctl::scan {

NodePtr read_review(const std::string& path) {
  NodePtr review;
  read_documents(read_input(path), input_name(path), [&](const NodePtr& document) {
    if (review)
      throw document->place.error("a second document follows the AdmissionReview. Give one at a time");
    review = document;
  });
  if (!review || review->peek("request").kind != Node::Kind::kMap)
    throw Error(fmt::format("{} is no AdmissionReview: it has no request. For a manifest, use --k8s",
                            input_name(path)));
  return review;
}

Postures postures_under_review(const Node& review) {
  const Node& request = review["request"];
  Workloads found("k8s-admission");
  read_manifest(request["object"] ? request["object"] : request["oldObject"], found);
  if (found.size() == 0) throw request.place.error("the request has no workload with containers");
  return found.take();
}

Source admission_source() {
  return {.name = "k8s-admission",
          .value_name = "FILE",
          .help = "Grade the object of an AdmissionReview; - is stdin",
          .load =
              [](const std::string& path, const Request& /*request*/, Workloads& found) {
                for (Posture& posture : postures_under_review(*read_review(path)))
                  found.add(std::move(posture));
              },
          .has_pods = true};
}

}  // namespace ironctl::scan
