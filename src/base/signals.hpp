#pragma once

#include <csignal>
#include <initializer_list>
#include <optional>

#include "base/fd.hpp"

namespace ironctl {

// Turns signals into input for as long as it lives. Create it before any thread, as threads inherit the
// mask. A signal that the caller ignores, as nohup does, stays ignored.
class SignalReader {
 public:
  SignalReader(std::initializer_list<int> signals);
  SignalReader(const SignalReader&) = delete;
  SignalReader& operator=(const SignalReader&) = delete;
  ~SignalReader();

  [[nodiscard]] int fd() const { return fd_.get(); }
  std::optional<int> take();

 private:
  sigset_t outer_mask_{};
  Fd fd_;
};

}  // namespace ironctl
