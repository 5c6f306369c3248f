#pragma once

#include <archive.h>

#include <exception>
#include <functional>
#include <memory>
#include <string_view>

namespace ironctl {

// A libarchive reader that is fed by a function of ours, whose exceptions must not unwind through C.
class ArchiveInput {
 public:
  explicit ArchiveInput(std::function<std::string_view()> feed) : feed_(std::move(feed)) {}
  ArchiveInput(const ArchiveInput&) = delete;
  ArchiveInput& operator=(const ArchiveInput&) = delete;

  [[nodiscard]] archive* get() const { return archive_.get(); }
  int open() { return archive_read_open(get(), this, nullptr, read, nullptr); }
  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static la_ssize_t read(archive* /*reader*/, void* context, const void** buffer) {
    auto& self = *static_cast<ArchiveInput*>(context);
    try {
      const std::string_view bytes = self.feed_();
      *buffer = bytes.data();
      return static_cast<la_ssize_t>(bytes.size());
    } catch (...) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  std::function<std::string_view()> feed_;
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

}  // namespace ironctl
