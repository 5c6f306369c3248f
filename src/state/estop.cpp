#include "state/estop.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/state_dir.hpp"

namespace ironctl {

void set_estop(const std::string& state) {
  make_private_dir(state);
  // Empty, so that it can be made on a disk that has no block left.
  write_file(StateDir(state).estop(), "");
}

void clear_estop(const std::string& state) {
  remove_tree(AT_FDCWD, StateDir(state).estop());
}

bool is_estop_set(const std::string& state) {
  return exists(StateDir(state).estop());
}

void refuse_if_estop_set(const std::string& state) {
  if (is_estop_set(state))
    throw Error(
        "the emergency stop is on, so nothing runs. The operator can lift it with `ironctl estop --clear`");
}

}  // namespace ironctl
