#include "egress/traffic.hpp"

#include <algorithm>

namespace ironctl {

void Traffic::add(const Traffic& more) {
  constexpr size_t kMostRecorded = 100;
  constexpr size_t kMostNotes = 10;
  for (const std::string& host : more.reached) {
    if (reached.size() < kMostRecorded) reached.insert(host);
  }
  for (const auto& refusal : more.refused) {
    if (refused.size() < kMostRecorded) refused.insert(refusal);
  }
  for (const std::string& note : more.notes) {
    if (notes.size() < kMostNotes && std::ranges::count(notes, note) == 0) notes.push_back(note);
  }
}

}  // namespace ironctl
