#pragma once

#include <set>

#include "base/path.hpp"
#include "base/root_dir.hpp"
#include "wire/tree_stream.hpp"

namespace ironctl::builder {

// The patterns of a .dockerignore. Each is anchored at the context's root, and the last that matches decides.
class IgnoreFile {
 public:
  explicit IgnoreFile(std::string_view bytes);

  // `path` is from the root, with no slash at either end.
  [[nodiscard]] bool excludes(std::string_view path) const;
  // Whether something below that excluded directory may be wanted.
  [[nodiscard]] bool may_want_below(std::string_view path) const;
  // Whatever the patterns so far say.
  void exclude(const std::string& path);

 private:
  struct Pattern {
    std::vector<std::string> names;
    bool is_exception = false;
  };
  std::vector<Pattern> patterns_;
};

// The directory that COPY and ADD take files from. It is hostile: a link in it is resolved as if it were the
// root.
class Context {
 public:
  // All that is there, but for the `denied` paths.
  explicit Context(const std::string& directory, const std::set<HostPath>& denied = {});
  // Also without what .dockerignore excludes, or DOCKERFILE.dockerignore if that is there.
  static Context for_dockerfile(const std::string& directory, const std::string& dockerfile,
                                const std::set<HostPath>& denied);

  // Nothing if there is no such plain file. Throws past 4 MiB.
  [[nodiscard]] std::optional<std::string> read(const std::string& path) const;
  // The host's path of what that leads to. Throws if it is missing.
  [[nodiscard]] std::string locate(const std::string& path) const;

  // The paths that a source of COPY names. Throws if there is none, unless it has a wildcard.
  [[nodiscard]] std::vector<std::string> expand(const std::string& pattern) const;
  // For one of those. Empty unless it is a file.
  [[nodiscard]] Fd open(const std::string& path) const;
  void write_items(const std::string& path, wire::ItemWriter& out) const;

 private:
  void leave_out(const std::set<HostPath>& denied);
  [[nodiscard]] bool is_wanted(const RootDir::Entry& entry, const std::string& path) const;
  // `parents` are the excluded directories above it that have not been written.
  void write_directory(const Fd& directory, const std::string& place, const std::string& path,
                       std::vector<wire::TreeItem>& parents, wire::ItemWriter& out) const;

  std::string directory_;
  RootDir root_;
  IgnoreFile ignored_;
};

}  // namespace ironctl::builder
