#include "sandbox/stop_switch.hpp"

#include "base/error.hpp"
#include "base/files.hpp"

namespace ironctl {
namespace {

// Empty, so that it can be made on a disk that has no block left.
std::string switch_path(const std::string& state) {
  return state + "/estop";
}

}  // namespace

void set_stop_switch(const std::string& state) {
  make_private_dir(state);
  write_file(switch_path(state), "");
}

void clear_stop_switch(const std::string& state) {
  remove_tree(AT_FDCWD, switch_path(state));
}

bool is_stopped(const std::string& state) {
  return exists(switch_path(state));
}

void refuse_if_stopped(const std::string& state) {
  if (is_stopped(state))
    throw Error(
        "the emergency stop is on, so nothing runs. The operator can lift it with `ironctl estop --clear`");
}

}  // namespace ironctl
