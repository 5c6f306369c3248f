#pragma once

#include <string>

// While it is set, no sandbox starts and no command runs. It lasts until it is cleared, also over a reboot.
namespace ironctl {

void set_stop_switch(const std::string& state);
void clear_stop_switch(const std::string& state);
bool is_stopped(const std::string& state);
void refuse_if_stopped(const std::string& state);

}  // namespace ironctl
