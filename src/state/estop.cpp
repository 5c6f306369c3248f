#include "state/estop.hpp"

#include "base/error.hpp"
#include "base/files.hpp"

namespace ironctl {
namespace {

// Empty, so that it can be made on a disk that has no block left.
std::string estop_path(const std::string& state) {
  return state + "/estop";
}

}  // namespace

void set_estop(const std::string& state) {
  make_private_dir(state);
  write_file(estop_path(state), "");
}

void clear_estop(const std::string& state) {
  remove_tree(AT_FDCWD, estop_path(state));
}

bool is_estop_set(const std::string& state) {
  return exists(estop_path(state));
}

void refuse_if_estop_set(const std::string& state) {
  if (is_estop_set(state))
    throw Error(
        "the emergency stop is on, so nothing runs. The operator can lift it with `ironctl estop --clear`");
}

}  // namespace ironctl
