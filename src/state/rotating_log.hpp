#pragma once

#include <string>

#include "base/fd.hpp"

// A file that processes append to. When it is full it becomes PATH.1, in place of the one before.
namespace ironctl {

// Rotates it first if `size` more bytes would take it past `limit`.
Fd open_log_for_append(const std::string& path, size_t size, uint64_t limit);
void append_to_log(const std::string& path, std::string_view bytes, uint64_t limit);

class LogReader {
 public:
  explicit LogReader(std::string path) : path_(std::move(path)) {}
  // At first all that both files hold, and then what has been added.
  std::string read_new();

 private:
  std::string path_;
  Fd file_;
  bool begun_ = false;
};

}  // namespace ironctl
