#pragma once

#include <deque>
#include <functional>
#include <set>
#include <vector>

#include "workspace/directory_watch.hpp"

namespace ironctl {

// What is left of a pattern for the paths below a directory, in each way that it can match that far.
std::vector<std::string> patterns_below(const std::string& pattern, const std::string& directory);

// Finds what a set of absolute globs matches, now and as directories change. A `**` stands for any number of
// directories, and is the only thing that makes it walk a tree.
class DenyMatcher {
 public:
  struct Callbacks {
    // Whether a directory holds, or lies in, something that a sandbox sees. No other is searched by a
    // wildcard.
    std::function<bool(const std::string& real_path)> matters;
    std::function<void(const std::string& real_path)> on_match;
    // For each symlink that a pattern led through.
    std::function<void(const std::string& link)> on_link;
  };

  DenyMatcher(const std::vector<std::string>& patterns, DirectoryWatch& watch, Callbacks callbacks);

  void scan();

 private:
  struct Step {
    size_t pattern;
    size_t part;
  };

  void enter(const std::string& directory, Step step);
  void consider(const std::string& directory, const std::string& name, Step step);

  std::deque<std::vector<std::string>> patterns_;
  std::set<std::string> derived_;
  DirectoryWatch& watch_;
  Callbacks callbacks_;
};

}  // namespace ironctl
