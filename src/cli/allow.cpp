// ironctl allow: says yes to a host, for the sandboxes that are running and, if asked, for later ones.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "clients/settings_file.hpp"
#include "clients/syntax/document.hpp"
#include "egress/grants.hpp"
#include "policy/policy_file.hpp"
#include "policy/presets.hpp"
#include "policy/settings.hpp"
#include "state/run_record.hpp"

namespace ironctl::cli {
namespace {

std::vector<HostRule> hosts_to_allow(const Arguments& arguments) {
  std::vector<HostRule> hosts;
  for (const std::string& host : arguments.values("HOST")) hosts.push_back(HostRule::parse(host));
  for (const std::string& name : arguments.values("--preset"))
    std::ranges::copy(preset_hosts(to_lower(name)), std::back_inserter(hosts));
  if (hosts.empty())
    throw Error("name a host, as in `ironctl allow pypi.org`, or a preset, as in `--preset npm`");
  return hosts;
}

// The named session's, or else those of the nearest workspace around the current directory.
std::vector<RunRecord> runs_to_widen(std::vector<RunRecord> runs, const std::optional<std::string>& session) {
  if (session) {
    std::erase_if(runs,
                  [&](const RunRecord& run) { return run.session != *session && run.name != *session; });
    if (runs.empty())
      throw Error(fmt::format("no session {} is running. `ironctl ps` lists them", quote(*session)));
    if (runs[0].grants.empty()) {
      throw Error(
          fmt::format("{} cannot be allowed more: it has the profile marketplace, runs one command with no "
                      "workspace, or was started by an older ironctl",
                      quote(*session)));
    }
    return runs;
  }
  const HostPath here(current_dir());
  std::erase_if(runs, [&](const RunRecord& run) {
    return run.grants.empty() || !here.is_within(HostPath(run.workspace));
  });
  if (runs.empty()) return runs;
  const std::string nearest = std::ranges::max(runs, {}, &RunRecord::workspace).workspace;
  std::erase_if(runs, [&](const RunRecord& run) { return run.workspace != nearest; });
  return runs;
}

// The repository that holds the current directory, or else that directory.
std::string project_here() {
  const HostPath home(real_path_so_far(user_home()));
  for (HostPath directory(current_dir()); !home.is_within(directory); directory = directory.parent()) {
    if (exists(directory.str() + "/.git")) return directory;
  }
  return current_dir();
}

// The key as the user has spelled it, since the file's reader takes several spellings.
std::string key_spelled(const clients::Node& map, const std::function<bool(const std::string&)>& is_it,
                        const std::string& usual) {
  const auto found = std::ranges::find_if(map.items, is_it, &clients::Node::key);
  return found == map.items.end() ? usual : found->key;
}

void save_hosts(const std::string& path, const std::string& workspace, const std::vector<HostRule>& hosts) {
  using clients::Node;
  if (exists(path)) std::ignore = PolicyFile::read(path);
  const clients::SettingsFile file(path, std::nullopt, kMiB);
  clients::Document document(clients::kJson, file.bytes().value_or("{\n  \"version\": 1\n}\n"));
  clients::KeyPath keys;
  for (const std::string& usual : {std::string("workspaces"), workspace, std::string("allow_hosts")}) {
    const auto is_it = [&](const std::string& key) {
      return usual == workspace ? key == usual : PolicyFile::normal_key(key) == usual;
    };
    keys.push_back(key_spelled(document.at(keys), is_it, usual));
  }
  if (const Node old = document.at(keys); !old.is_list())
    document.set(
        keys, Node::of(old.kind == Node::Kind::kText ? std::vector{old.text} : std::vector<std::string>()));
  for (const HostRule& host : hosts) {
    const std::vector<Node>& listed = document.at(keys).items;
    if (std::ranges::count(listed, host.text(), &Node::text) > 0) continue;
    if (listed.size() >= kMostListed)
      throw Error(fmt::format("a workspace has the limit of {} saved hosts. Remove some", kMostListed));
    clients::KeyPath next = keys;
    next.push_back(std::to_string(listed.size()));
    document.set(next, Node::of(host.text()));
  }
  file.replace(document.bytes());
}

int run_allow(const Arguments& arguments) {
  const std::vector<HostRule> hosts = hosts_to_allow(arguments);
  const Locations locations = Locations::from_environment();
  const std::vector<RunRecord> all = list_runs(locations.state);
  const std::vector<RunRecord> runs = runs_to_widen(all, arguments.value("--session"));
  std::vector<std::string> names;
  std::ranges::transform(hosts, std::back_inserter(names), &HostRule::text);

  if (arguments.has("--save")) {
    const std::string workspace = runs.empty() ? project_here() : runs[0].workspace;
    if (workspace.empty()) throw Error("that session has no workspace to save hosts for. Leave out --save");
    if (HostPath(real_path_so_far(user_home())).is_within(HostPath(workspace)))
      throw Error(fmt::format("{} holds all of your projects. Go into the one that needs the host",
                              quote(workspace)));
    try {
      save_hosts(locations.policy_file(), workspace, hosts);
    } catch (const Error& error) {
      throw error.within("nothing was allowed, as " + locations.policy_file() + " could not be changed");
    }
    print(printable(
              fmt::format("Saved {} for {} in {}", join(names, ", "), workspace, locations.policy_file())) +
          "\n");
  } else if (runs.empty()) {
    throw Error(fmt::format(
        "no sandbox is running in a workspace around {}. Add --save to allow it for later ones, or "
        "name one with --session",
        quote(current_dir())));
  }

  std::set<std::string> keys;
  std::set<std::string> widened;
  for (const RunRecord& run : runs) {
    // One that reads the saved hosts gets nothing besides, so that removing a saved host takes it back.
    const bool reads_it = arguments.has("--save") && run.saved_hosts_file == locations.policy_file();
    if (!reads_it && keys.insert(run.grants).second) add_grants(locations.state, run.grants, hosts);
    widened.insert(run.session.empty() ? run.name : run.session);
  }
  if (!runs.empty())
    print(fmt::format("Allowed {} in {}\n", join(names, ", "), join({widened.begin(), widened.end()}, ", ")));
  std::vector<std::string> in_use;
  std::ranges::transform(all, std::back_inserter(in_use), &RunRecord::grants);
  sweep_grants(locations.state, in_use);
  return 0;
}

}  // namespace

Subcommand allow_command() {
  return {"allow",
          "Let this workspace's running sandboxes reach a host, at once",
          {{"HOST", "", "A name, *.name or address, with an optional :PORT", true},
           {"--preset", "NAME", "The hosts of npm, pypi, crates, go, maven, apt, github, and others", true},
           {"--session", "NAME", "Only in this session"},
           {"--save", "", "Also keep it in your policy file, for this workspace"}},
          run_allow};
}

}  // namespace ironctl::cli
