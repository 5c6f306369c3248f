#include "agents/installation.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "policy/search_path.hpp"

namespace ironctl::agents {
namespace {

// A version manager's shim needs that manager's whole state, so the manager is asked what it stands for.
std::string behind_shim(const Policy& policy, const std::string& path) {
  for (const auto& [shims, manager] : {std::pair{"volta/bin/", "volta"},
                                       {"mise/shims/", "mise"},
                                       {"asdf/shims/", "asdf"},
                                       {"nodenv/shims/", "nodenv"},
                                       {"pyenv/shims/", "pyenv"}}) {
    const auto program = contains(path, shims) ? find_program_out_of_reach(policy, manager) : std::nullopt;
    if (!program) continue;
    // Not in the project, whose files could choose the answer.
    const ProgramOutput output = run_program(
        {.argv = {"/bin/sh", "-c", R"(cd / && exec "$0" which "$1")", *program, HostPath(path).name()},
         .extra_environment = {"PATH=" + search_path_out_of_reach(policy)}});
    if (std::string answer(trim(output.out)); output.exit_code == 0 && answer.starts_with('/')) return answer;
  }
  return path;
}

// The words of its "#!" line, without env and its options. None for a binary.
std::vector<std::string> interpreter_of(const std::string& path) {
  const std::string start = read_exactly(open_at(AT_FDCWD, path, O_RDONLY).get(), 256, path);
  if (!start.starts_with("#!")) return {};
  std::vector<std::string> words = split(trim(std::string_view(start).substr(2, start.find('\n') - 2)), ' ');
  std::erase_if(words,
                [](const std::string& word) { return word.ends_with("/env") || word.starts_with('-'); });
  return words;
}

class Finder {
 public:
  explicit Finder(const Policy& policy) : policy_(policy) {}

  Installation find(const std::string& name) {
    const auto found = find_program_out_of_reach(policy_, name);
    // One in the project is run from there, inside, and leads to no mount.
    const auto anywhere = found ? found : find_program(name);
    if (!anywhere)
      throw Error(fmt::format("{} is not on PATH. Install it on this machine first", quote(name)));
    installation_.program = found ? add_program(*found) : *anywhere;
    // Whatever it is written in, its MCP servers and the project mostly want the same Node.
    add_interpreter("node");
    return std::move(installation_);
  }

 private:
  void show(const std::string& path) {
    if (!exists(path) || is_within_reach(policy_, path)) return;
    const std::string real = real_path(path);
    const bool is_system = is_within(real, "/usr") || is_within(real, "/bin") || is_within(real, "/lib");
    const auto holds_it = [&](const std::string& shown) { return is_within(real, shown); };
    if (is_system || is_within(real_path_so_far(user_home()), real) ||
        is_within(policy_.workspace.str(), real) || std::ranges::any_of(installation_.mounts, holds_it))
      return;
    std::erase_if(installation_.mounts, [&](const std::string& shown) { return is_within(shown, real); });
    installation_.mounts.insert(real);
  }

  // Returns its real path.
  std::string add_program(const std::string& found, bool is_interpreter = false) {
    const HostPath path(real_path(behind_shim(policy_, found)));
    const HostPath directory = path.parent();
    show(path);
    // Their programs load libraries from all over.
    for (const char* store : {"/nix/store", "/gnu/store", "/home/linuxbrew/.linuxbrew"}) {
      if (is_within(path.str(), store)) show(store);
    }
    if (const size_t at = path.str().find("/node_modules/"); at != std::string::npos)
      show(path.str().substr(0, at) + "/node_modules");
    if (directory.name() == "bin" && (is_interpreter || exists(directory.parent().str() + "/pyvenv.cfg"))) {
      // Never the rest of such a prefix, which may be ~/.local.
      for (const char* part : {"/bin", "/lib", "/pyvenv.cfg"}) show(directory.parent().str() + part);
    }
    const std::vector<std::string> interpreter =
        is_interpreter ? std::vector<std::string>() : interpreter_of(path);
    if (interpreter.empty()) return path;
    add_interpreter(interpreter[0]);
    // A package manager's wrapper, with the package beside it.
    for (const char* beside : {"/node_modules", "/global"}) show(directory.str() + beside);
    return path;
  }

  void add_interpreter(const std::string& name) {
    const auto found = find_program_out_of_reach(policy_, name);
    if (!found) return;
    const std::string directory = HostPath(add_program(*found, true)).parent();
    if (!is_within(directory, "/usr") && std::ranges::count(installation_.directories, directory) == 0)
      installation_.directories.push_back(directory);
  }

  const Policy& policy_;
  Installation installation_;
};

}  // namespace

Installation find_installation(const Policy& policy, const std::string& name) {
  return Finder(policy).find(name);
}

}  // namespace ironctl::agents
