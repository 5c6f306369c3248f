#include "image/unpack/read_ahead.hpp"

namespace ironctl {
namespace {

// About 16 MiB: small files are slow to write and large ones slow to inflate, and this evens them out.
constexpr size_t kMostPieces = 64;

}  // namespace

ReadAhead::~ReadAhead() {
  {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::string_view ReadAhead::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return ended_ || !filled_.empty(); });
  if (filled_.empty() && failure_) std::rethrow_exception(failure_);
  if (filled_.empty()) return {};
  spare_.push_back(std::move(current_));
  current_ = std::move(filled_.front());
  filled_.pop_front();
  changed_.notify_all();
  return current_;
}

void ReadAhead::produce() {
  std::exception_ptr failure;
  try {
    std::string piece;
    while (!piece.assign(inner_.next()).empty()) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return abandoned_ || filled_.size() < kMostPieces; });
      if (abandoned_) return;
      filled_.emplace_back().swap(piece);
      if (!spare_.empty()) {
        piece = std::move(spare_.back());
        spare_.pop_back();
      }
      changed_.notify_all();
    }
  } catch (...) {
    failure = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  failure_ = failure;
  ended_ = true;
  changed_.notify_all();
}

}  // namespace ironctl
