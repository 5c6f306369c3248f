#include "copy/index_times.hpp"

#include <endian.h>
#include <sha1.h>
#include <sha2.h>

#include <array>
#include <cstring>

#include "base/files.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

// An entry starts with these, in big-endian order.
enum StatField { kChanged, kChangedNs, kModified, kModifiedNs, kInode = 5, kSize = 9, kStatFields };
using StatData = std::array<uint32_t, kStatFields>;

uint32_t as_indexed(auto number) {
  return htobe32(static_cast<uint32_t>(number));
}

bool has_size_and_time(const StatData& indexed, const FileStatus& status) {
  return indexed[kSize] == as_indexed(status.st_size) &&
         indexed[kModified] == as_indexed(status.st_mtim.tv_sec) &&
         indexed[kModifiedNs] == as_indexed(status.st_mtim.tv_nsec);
}

bool is_the_indexed_file(const StatData& indexed, const FileStatus& status) {
  return has_size_and_time(indexed, status) && indexed[kInode] == as_indexed(status.st_ino) &&
         indexed[kChanged] == as_indexed(status.st_ctim.tv_sec) &&
         indexed[kChangedNs] == as_indexed(status.st_ctim.tv_nsec);
}

std::string checksum_of(std::string_view bytes, size_t id_size) {
  std::string sum(id_size, '\0');
  const auto* in = reinterpret_cast<const uint8_t*>(bytes.data());
  auto* out = reinterpret_cast<uint8_t*>(sum.data());
  if (SHA1_CTX context; id_size == SHA1_DIGEST_LENGTH) {
    SHA1Init(&context);
    SHA1Update(&context, in, bytes.size());
    SHA1Final(out, &context);
  } else {
    SHA2_CTX longer;
    SHA256Init(&longer);
    SHA256Update(&longer, in, bytes.size());
    SHA256Final(out, &longer);
  }
  return sum;
}

}  // namespace

void carry_index_times(const std::string& source, const std::string& copy) {
  const Fd from = open_dir(source);
  const Fd to = open_dir(copy);
  const Fd git_dir(::openat(to.get(), ".git", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  std::string index = git_dir ? read_plain_file(git_dir.get(), "index", kMaxGitIndex).value_or("") : "";
  const IndexLayout layout = layout_of_index(index);
  if (layout.entries.empty()) return;
  const std::string_view content = std::string_view(index).substr(0, index.size() - layout.id_size);
  // With index.skipHash there is none. A damaged index must stay recognisable.
  const bool has_checksum = index.find_first_not_of('\0', content.size()) != std::string::npos;
  const Fd file(::openat(git_dir.get(), "index", O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!file || (has_checksum && !index.ends_with(checksum_of(content, layout.id_size)))) return;

  for (const auto& [path, offset] : layout.entries) {
    StatData indexed{};
    std::memcpy(indexed.data(), &index[offset], sizeof indexed);
    FileStatus original{};
    FileStatus copied{};
    if (::fstatat(from.get(), path.c_str(), &original, AT_SYMLINK_NOFOLLOW) < 0 ||
        !is_the_indexed_file(indexed, original) ||
        ::fstatat(to.get(), path.c_str(), &copied, AT_SYMLINK_NOFOLLOW) < 0 ||
        !has_size_and_time(indexed, copied))
      continue;
    indexed[kChanged] = as_indexed(copied.st_ctim.tv_sec);
    indexed[kChangedNs] = as_indexed(copied.st_ctim.tv_nsec);
    std::memcpy(&index[offset], indexed.data(), sizeof indexed);
  }
  if (has_checksum) index.replace(content.size(), layout.id_size, checksum_of(content, layout.id_size));
  // git trusts no entry that is as new as the index, so that keeps its time.
  const FileStatus before = status_of(file);
  write_all(file.get(), index, "the copy's index");
  ::futimens(file.get(), std::array{before.st_atim, before.st_mtim}.data());
}

}  // namespace ironctl
