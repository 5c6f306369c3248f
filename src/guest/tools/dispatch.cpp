#include <cstdio>

#include "base/error.hpp"
#include "guest/git_launcher.hpp"
#include "guest/tools/tools.hpp"

namespace ironctl::guest {
namespace {

int run_strace(const Words& words) {
  Words argv{"strace"};
  argv.insert(argv.end(), words.begin(), words.end());
  Delegation request{.start = start_like_this_process(argv)};
  request.start.program = kRealTracer;
  return delegate(std::move(request));
}

}  // namespace

int run_tool(char** argv) {
  std::string name = program_invocation_short_name;
  Words words;
  for (char** word = argv + 1; *argv != nullptr && *word != nullptr; ++word) words.emplace_back(*word);
  if (name == ".ironctl-init" && !words.empty()) {
    name = words[0];
    words.erase(words.begin());
  }
  try {
    for (const auto& [known, run] : {std::pair{"sudo", &run_sudo},
                                     {"strace", &run_strace},
                                     {"step", &run_step},
                                     {"file", &run_file},
                                     {"changes", &run_changes},
                                     {"sources", &run_sources},
                                     {"load", &run_load}}) {
      if (name == known) return run(words);
    }
    if (is_run_as_git()) launch_git(argv);
    throw Error("this is the init of ironctl's sandboxes, and is not run by hand");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s%s\n", name == "sudo" ? "sudo: " : "", error.what());
    return 1;
  }
}

}  // namespace ironctl::guest
