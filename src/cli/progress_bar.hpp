#pragma once

#include <string_view>

#include "base/poller.hpp"

namespace ironctl::cli {

// One line on stderr that is redrawn and finally wiped. It draws nothing unless stderr is a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { wipe(); }

  // A total of 0 is unknown.
  void show(std::string_view what, uint64_t done, uint64_t total);
  void wipe();

 private:
  bool enabled_;
  bool drawn_ = false;
  Clock::time_point next_draw_;
};

}  // namespace ironctl::cli
