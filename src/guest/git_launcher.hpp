#pragma once

// Gets git_preload.cpp into the image's git. This program is mounted over git, and starts the real one.
namespace ironctl::guest {

// Call it while the init is still root. It does nothing if the image has no /usr/bin/git.
void install_git_launcher();

bool is_run_as_git();
[[noreturn]] void launch_git(char** argv);

}  // namespace ironctl::guest
