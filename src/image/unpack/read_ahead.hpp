#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "image/unpack/source.hpp"

namespace ironctl {

// Reads the inner source on a thread of its own, a bounded way ahead, so that two stages overlap.
class ReadAhead final : public Source {
 public:
  explicit ReadAhead(Source& inner) : inner_(inner), thread_([this] { produce(); }) {}
  ~ReadAhead() override;

  std::string_view next() override;

 private:
  void produce();

  Source& inner_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> filled_;
  std::vector<std::string> spare_;
  std::string current_;
  std::exception_ptr failure_;
  bool ended_ = false;
  bool abandoned_ = false;
  std::thread thread_;
};

}  // namespace ironctl
