#include "workspace/git_files.hpp"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <functional>

#include "base/files.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

uint32_t big_endian(std::string_view bytes) {
  uint32_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

constexpr size_t kModeAt = 24;

// `staged` is the mode, the object's id and the flags.
using IndexVisitor =
    std::function<void(std::string_view path, std::string_view mode, std::string_view staged)>;

bool walk_index(std::string_view index, size_t id_size, const IndexVisitor& visit) {
  constexpr size_t kHeader = 12;
  constexpr size_t kStatData = 40;
  constexpr size_t kLongName = 0xfff;
  if (index.size() < kHeader || !index.starts_with("DIRC")) return false;
  const uint32_t version = big_endian(index.substr(4, 4));
  if (version < 2 || version > 4) return false;
  std::string path;
  // Version 4 can repeat a long path in a few bytes.
  uint64_t path_bytes = 0;
  size_t at = kHeader;
  for (uint32_t left = big_endian(index.substr(8, 4)); left > 0; --left) {
    const size_t start = at;
    at += kStatData + id_size + 2;
    if (at + 2 > index.size()) return false;
    const uint32_t flags = big_endian(index.substr(at - 2, 2));
    if ((flags & 0x4000) != 0) at += 2;
    const std::string_view staged = index.substr(start + kStatData, at - start - kStatData);
    // Version 4 says how much of the previous path to drop.
    uint64_t dropped = version == 4 ? 0 : path.size();
    for (bool more = version == 4; more; ++at) {
      if (at >= index.size() || dropped > path.size()) return false;
      more = (index[at] & 0x80) != 0;
      dropped = (dropped << 7 | (index[at] & 0x7f)) + (more ? 1 : 0);
    }
    const size_t end = index.find('\0', at);
    if (end == std::string_view::npos || dropped > path.size()) return false;
    path.erase(path.size() - dropped).append(index.substr(at, end - at));
    path_bytes += path.size();
    if (std::min(path.size(), kLongName) != (flags & kLongName) || path_bytes > kMaxGitIndex) return false;
    at = version == 4 ? end + 1 : start + (end - start + 8) / 8 * 8;
    visit(path, index.substr(start + kModeAt, 4), staged);
  }
  return true;
}

// The file does not say whether its ids are SHA-1 or SHA-256, but only one of the two fits.
constexpr std::array<size_t, 2> kIdSizes{20, 32};

}  // namespace

bool is_in_git_dir(std::string_view path) {
  return contains("/" + to_lower(path) + "/", "/.git/");
}

std::string_view within_git_dir(std::string_view path) {
  constexpr std::string_view kGitDir = ".git/";
  if (path.starts_with(kGitDir)) return path.substr(kGitDir.size());
  const size_t at = path.find("/.git/");
  return at == std::string_view::npos ? "" : path.substr(at + 1 + kGitDir.size());
}

std::string_view within_repository(std::string_view path) {
  std::string_view inside = within_git_dir(path);
  if (!inside.starts_with("modules/") && !inside.starts_with("worktrees/")) return inside;
  inside.remove_prefix(inside.find('/') + 1);
  // A submodule's name may have slashes, so it ends at the first name that git uses.
  for (size_t slash = 0; (slash = inside.find('/')) != std::string_view::npos;) {
    inside.remove_prefix(slash + 1);
    const std::string_view name = inside.substr(0, inside.find('/'));
    if (name == inside || name == "objects" || name == "refs" || name == "logs" || name == "hooks" ||
        name == "lfs")
      return inside;
  }
  return {};
}

std::vector<std::string> paths_in_index(std::string_view index) {
  for (const size_t id_size : kIdSizes) {
    std::vector<std::string> paths;
    if (!walk_index(index, id_size, [&](std::string_view path, auto, auto) { paths.emplace_back(path); }))
      continue;
    if (!std::ranges::is_sorted(paths)) std::ranges::sort(paths);
    return paths;
  }
  return {};
}

IndexLayout layout_of_index(std::string_view index) {
  for (const size_t id_size : kIdSizes) {
    IndexLayout layout{id_size};
    const auto add = [&](std::string_view path, std::string_view mode, std::string_view /*staged*/) {
      layout.entries.emplace_back(path, mode.data() - index.data() - kModeAt);
    };
    if (walk_index(index, id_size, add)) return layout;
  }
  return {};
}

uint64_t meaning_of_index(std::string_view index, uint64_t seed) {
  for (const size_t id_size : kIdSizes) {
    uint64_t hash = seed;
    const auto add = [&](std::string_view path, std::string_view mode, std::string_view staged) {
      for (const std::string_view part : {path, mode, staged})
        hash = XXH3_64bits_withSeed(part.data(), part.size(), hash);
    };
    if (walk_index(index, id_size, add)) return hash | 1;
  }
  return 0;
}

std::optional<std::string> read_plain_file(int directory, const std::string& path, uint64_t limit) {
  const Fd file(::openat(directory, path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  const FileStatus status = file ? status_of(file) : FileStatus{};
  if (!S_ISREG(status.st_mode) || static_cast<uint64_t>(status.st_size) > limit) return std::nullopt;
  std::string bytes(status.st_size, '\0');
  const ssize_t count = ::pread(file.get(), bytes.data(), bytes.size(), 0);
  if (count < 0) return std::nullopt;
  bytes.resize(count);
  return bytes;
}

}  // namespace ironctl
