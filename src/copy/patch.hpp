#pragma once

#include "copy/private_copy.hpp"

namespace ironctl {

struct FilePatch {
  std::string text;  // in git's form; empty if the change is left out
  size_t added = 0;
  size_t removed = 0;
  bool binary = false;
  // Why it is left out, or what the reader should know.
  std::string remark;
};

// From the baseline to the review that has the change.
FilePatch make_patch(PrivateCopy& copy, const TreeChange& change);

// "modified src/a.c +3 -1".
std::string summary_line(const TreeChange& change, const FilePatch& patch);

}  // namespace ironctl
