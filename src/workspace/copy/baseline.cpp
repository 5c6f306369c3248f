#include "workspace/copy/baseline.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/units.hpp"
#include "wire/messages.hpp"

namespace ironctl {
namespace {

// Then a count, and for each entry its path and four numbers. A number is 8 bytes in the machine's order,
// and a path is its length and its bytes.
constexpr std::string_view kHeader = "ironctl baseline 1\n";

}  // namespace

uint64_t Version::kind_of(mode_t mode) {
  if (S_ISREG(mode)) return (mode & S_IXUSR) != 0 ? kProgram : kFile;
  return S_ISLNK(mode) ? kSymlink : kOther;
}

uint64_t stamp_of(const FileStatus& status) {
  return static_cast<uint64_t>(status.st_ctim.tv_sec) * 1'000'000'000 + status.st_ctim.tv_nsec;
}

Baseline Baseline::load(const std::string& path) {
  const std::string bytes = read_file(path, 4 * kGiB);
  Baseline baseline;
  try {
    if (!bytes.starts_with(kHeader)) throw Error("its format is unknown");
    wire::Decoder decode(std::string_view(bytes).substr(kHeader.size()));
    uint64_t count = 0;
    for (decode(count); count > 0; --count) {
      Entry& entry = baseline.entries.emplace_back();
      decode(entry.path, entry.version.kind, entry.version.size, entry.version.hash, entry.copy_stamp);
    }
  } catch (const Error& error) {
    throw Error(path + " is damaged, or a later ironctl wrote it (" + error.what() +
                "). The changed files are in the directory `copy` beside it");
  }
  return baseline;
}

void Baseline::save(const std::string& path) const {
  wire::Encoder encode;
  encode(entries.size());
  for (const Entry& entry : entries)
    encode(entry.path, entry.version.kind, entry.version.size, entry.version.hash, entry.copy_stamp);
  replace_file(path, 0600, [&](const Fd& file) {
    write_all(file.get(), std::string(kHeader) + encode.take(), path);
    check(::fdatasync(file.get()), "write", path);
  });
}

}  // namespace ironctl
