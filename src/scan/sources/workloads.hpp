#pragma once

#include <span>

#include "scan/posture.hpp"

namespace ironctl::scan {

constexpr size_t kMaxContainers = 100'000;

// Collects what a source finds in one input.
class Workloads {
 public:
  explicit Workloads(std::string_view source) : source_(source) {}

  // Throws past kMaxContainers.
  void add(Posture&& posture);
  // A workload that is there but cannot be read. All of it is unknown, so that no gate passes over it.
  void add_unseen(std::string target, const Place& place, const std::string& why);
  // Said of every workload of the input.
  void note(std::string text) { notes_.insert(std::move(text)); }

  [[nodiscard]] size_t size() const { return postures_.size(); }
  // Those added since size() was `first`.
  std::span<Posture> since(size_t first) { return std::span(postures_).subspan(first); }
  Postures take();

 private:
  std::string_view source_;
  Postures postures_;
  std::set<std::string> notes_;
};

// A name from the input, cut so that every container of a workload can hold a copy.
std::string short_name(const Node& name);

}  // namespace ironctl::scan
