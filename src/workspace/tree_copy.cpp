#include "workspace/tree_copy.hpp"

#include <unistd.h>

#include "base/error.hpp"
#include "base/files.hpp"

namespace ironctl {

void copy_tree(int from, const std::string& name, int to, const std::string& new_name, uint64_t& budget) {
  // Charging this for each entry bounds their number, and so the depth.
  constexpr uint64_t kLeastCharge = 64 << 10;
  const FileStatus status = status_at(from, name).value_or(FileStatus{});
  const uint64_t charge = std::max<uint64_t>(status.st_size, kLeastCharge);
  if (charge > budget) throw Error("it is too large to copy");
  budget -= charge;
  if (S_ISLNK(status.st_mode)) {
    check(::symlinkat(read_link(from, name).c_str(), to, new_name.c_str()), "copy", name);
  } else if (S_ISREG(status.st_mode)) {
    copy_content(open_at(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK),
                 open_at(to, new_name, O_WRONLY | O_CREAT | O_EXCL, (status.st_mode & 0755) | S_IRUSR), name);
  } else if (S_ISDIR(status.st_mode)) {
    check(::mkdirat(to, new_name.c_str(), 0755), "copy", name);
    const Fd source = open_at(from, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    const Fd target = open_at(to, new_name, O_RDONLY | O_DIRECTORY);
    for (const std::string& child : list_dir(source.get()))
      copy_tree(source.get(), child, target.get(), child, budget);
  }
}

}  // namespace ironctl
