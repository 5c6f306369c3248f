#include "image/unpack/source.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/units.hpp"

namespace ironctl {

std::string_view FileSource::next() {
  if (left_ == 0) return {};
  buffer_.resize(std::min(left_, 256 * kKiB));
  const size_t count =
      check(::pread(fd_, buffer_.data(), buffer_.size(), static_cast<off_t>(offset_)), "read the file");
  if (count == 0) throw Error("the file is cut off. Copy or download it again");
  offset_ += count;
  left_ -= count;
  return {buffer_.data(), count};
}

}  // namespace ironctl
