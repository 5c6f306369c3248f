#pragma once

#include "scan/posture.hpp"

namespace ironctl::scan {

// The one AdmissionReview in a file, or in stdin for "-".
NodePtr read_review(const std::string& path);
// Of its object, or for a deletion its old object. At least one, or it throws.
Postures postures_under_review(const Node& review);

}  // namespace ironctl::scan
