#pragma once

#include <functional>
#include <memory>

#include "base/fd.hpp"
#include "base/owned_dir.hpp"

namespace ironctl::fuzz {

// A temporary directory that serves as the root while the code under test runs, so that no path in an input
// reaches this machine's files, even through a fault. Make it before main(): an ordinary user needs a user
// namespace, which no process with threads can enter.
class Jail {
 public:
  Jail();

  // Where a path of the jail lies outside run().
  [[nodiscard]] std::string outside(const std::string& path) const { return dir_->path() + path; }
  void put(const std::string& path, std::string_view content) const;
  // The current directory stays outside, for libFuzzer to save a finding in.
  void run(const std::function<void()>& action) const;

 private:
  std::unique_ptr<OwnedDir> dir_;
  Fd real_root_;
  Fd start_;
};

}  // namespace ironctl::fuzz
