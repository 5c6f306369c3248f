#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

// Paths whose types say where they are valid. Each is clean: it has no ".", ".." or repeated slash. Nothing
// here looks at a file, so symlinks are not resolved.
namespace ironctl {

// A path below some directory, which it cannot leave. Empty for that directory itself.
class RelPath {
 public:
  RelPath() = default;
  // Throws if `text` is absolute, or leads upwards out of the directory.
  explicit RelPath(std::string_view text);

  [[nodiscard]] const std::string& str() const { return text_; }
  [[nodiscard]] bool empty() const { return text_.empty(); }
  [[nodiscard]] std::vector<std::string> names() const;
  // Empty for a single name.
  [[nodiscard]] RelPath parent() const;
  // Whether it is `directory` or lies below it.
  [[nodiscard]] bool is_within(const RelPath& directory) const;
  RelPath operator/(std::string_view name) const;
  auto operator<=>(const RelPath&) const = default;

 private:
  std::string text_;
};

enum class PathSide { kHost, kGuest };

// A default-constructed one is empty, which means "none": it lies within nothing, and nothing within it.
template <PathSide Side>
class AbsolutePath {
 public:
  AbsolutePath() = default;
  // Throws unless `text` is absolute or empty.
  explicit AbsolutePath(std::string_view text);

  [[nodiscard]] const std::string& str() const { return text_; }
  // So that a host's path can be opened as it is, and a guest's cannot.
  operator const std::string&() const requires(Side == PathSide::kHost) { return text_; }

  [[nodiscard]] bool empty() const { return text_.empty(); }
  [[nodiscard]] bool is_root() const { return text_.size() == 1; }
  // The root is its own parent.
  [[nodiscard]] AbsolutePath parent() const;
  [[nodiscard]] std::string name() const { return text_.substr(text_.rfind('/') + 1); }
  // Whether it is `directory` or lies below it.
  [[nodiscard]] bool is_within(const AbsolutePath& directory) const;
  // Throws unless it is within `directory`.
  [[nodiscard]] RelPath relative_to(const AbsolutePath& directory) const;
  AbsolutePath operator/(const RelPath& below) const;
  // A directory sorts before all that is in it.
  auto operator<=>(const AbsolutePath&) const = default;

 private:
  std::string text_;
};

using HostPath = AbsolutePath<PathSide::kHost>;
using GuestPath = AbsolutePath<PathSide::kGuest>;

// For what a sandbox sees where the host has it, as it does the workspace.
inline GuestPath same_in_guest(const HostPath& path) {
  return GuestPath(path.str());
}

}  // namespace ironctl

template <ironctl::PathSide Side>
struct fmt::formatter<ironctl::AbsolutePath<Side>> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const ironctl::AbsolutePath<Side>& path, format_context& context) {
    // Clang cannot link format_to against a libfmt that GCC has built.
    return std::copy(path.str().begin(), path.str().end(), context.out());
  }
};
