#pragma once

#include <string>

// While it is set, no sandbox starts and no command runs. It lasts until it is cleared, also over a reboot.
namespace ironctl {

void set_estop(const std::string& state);
void clear_estop(const std::string& state);
bool is_estop_set(const std::string& state);
void refuse_if_estop_set(const std::string& state);

}  // namespace ironctl
