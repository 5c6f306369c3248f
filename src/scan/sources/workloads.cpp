#include "scan/sources/workloads.hpp"

#include <fmt/core.h>

namespace ironctl::scan {

void Workloads::add(Posture&& posture) {
  if (postures_.size() >= kMaxContainers)
    throw posture.place.error(fmt::format("more than the limit of {} containers", kMaxContainers));
  if (posture.source.empty()) posture.source = source_;
  postures_.push_back(std::move(posture));
}

void Workloads::add_unseen(std::string target, const Place& place, const std::string& why) {
  Posture posture{.target = std::move(target), .place = place, .origin = {.syntax = Syntax::kAdvised}};
  posture.user.evidence = posture.network.evidence = why;
  for (Fact<Answer>* fact : {&posture.privileged, &posture.seccomp, &posture.read_only,
                             &posture.socket_exposed, &posture.host_pid, &posture.host_network})
    fact->evidence = why;
  add(std::move(posture));
}

Postures Workloads::take() {
  for (Posture& posture : postures_) posture.notes.insert(posture.notes.end(), notes_.begin(), notes_.end());
  return std::move(postures_);
}

std::string short_name(const Node& name) {
  // Kubernetes allows 253.
  return name ? name.as_written().substr(0, 256) : "";
}

}  // namespace ironctl::scan
