#pragma once

#include "copy/private_copy.hpp"

// A thin copy has only its changes: all else is gone from both the copy and the baseline, so diff and apply
// give what they gave before. A sync makes it whole again.
namespace ironctl {

// No sandbox may have the copy. It cannot be used afterwards.
void make_thin(PrivateCopy& copy);
bool is_thin(const WorkspaceCopy& copy);
void mark_as_whole(const WorkspaceCopy& copy);

// Completes a make_thin() that was killed past its point of no return.
void finish_thinning(const WorkspaceCopy& copy);

}  // namespace ironctl
