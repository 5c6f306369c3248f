#include "state/rotating_log.hpp"

#include <sys/file.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/units.hpp"

namespace ironctl {

Fd open_log_for_append(const std::string& path, size_t size, uint64_t limit) {
  while (true) {
    Fd file = open_at(AT_FDCWD, path, O_WRONLY | O_APPEND | O_CREAT);
    // Not waited for: its holder may be frozen. An append is whole anyway, and rotation can wait.
    const bool locked = lock_file(file, LOCK_EX | LOCK_NB);
    const auto used = static_cast<uint64_t>(status_of(file).st_size);
    if (!is_still_at(file, path)) continue;
    if (!locked || used == 0 || used + size <= limit) {
      lock_file(file, LOCK_UN);
      return file;
    }
    check(::rename(path.c_str(), (path + ".1").c_str()), "rotate", path);
  }
}

void append_to_log(const std::string& path, std::string_view bytes, uint64_t limit) {
  write_all(open_log_for_append(path, bytes.size(), limit).get(), bytes, path);
}

std::string LogReader::read_new() {
  if (!std::exchange(begun_, true)) file_ = open_if_exists(AT_FDCWD, path_ + ".1", O_RDONLY);
  const bool rotated = !file_ || !is_still_at(file_, path_);
  std::string text = file_ ? read_to_end(file_.get(), path_, kGiB) : "";
  if (rotated) file_ = open_if_exists(AT_FDCWD, path_, O_RDONLY);
  return rotated && file_ ? text + read_to_end(file_.get(), path_, kGiB) : text;
}

}  // namespace ironctl
