#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/owned_dir.hpp"

namespace ironctl {

using testing::ElementsAre;
using testing::HasSubstr;

// The message of the Error that `action` throws.
std::string failure_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

class Scratch {
 public:
  [[nodiscard]] std::string operator/(const std::string& name) const { return dir_.path() + "/" + name; }

  void put(const std::string& name, std::string_view content = {}) const {
    const std::string path = *this / name;
    make_dirs(path.substr(0, path.rfind('/')));
    write_file(path, content);
  }

 private:
  OwnedDir dir_{real_path(testing::TempDir()) + "/ironctl-unit-" + std::to_string(::geteuid()), ""};
};

}  // namespace ironctl
