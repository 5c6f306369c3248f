#include "agents/home.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "clients/syntax/syntax.hpp"
#include "workspace/package_cache.hpp"

namespace ironctl::agents {
namespace {

constexpr int kMostHomes = 32;
constexpr size_t kMostSessionsNoted = 100;

clients::Node read_home_record(const std::string& directory) {
  const std::string path = directory + "/record.json";
  try {
    return clients::kJson.read(try_read_file(path).value_or(""));
  } catch (const Error& error) {
    throw error.within(path + " is damaged, and can be removed");
  }
}

}  // namespace

Home::Home(const Locations& locations, const HostPath& workspace, const std::string& agent,
           const std::string& session)
    : owner_(status_of(open_dir(workspace))) {
  make_private_dir(locations.state);
  const std::string project = fmt::format("{}/v1-{}-{:016x}", StateDir(real_path(locations.state)).homes(),
                                          workspace.name().substr(0, 100), stable_hash(workspace));
  std::vector<std::string> homes;
  for (int number = 1; number <= kMostHomes; ++number)
    homes.push_back(fmt::format("{}/{}.{}", project, percent_encoded(agent).substr(0, 100), number));
  std::stable_partition(homes.begin(), homes.end(), [&](const std::string& home) {
    return std::ranges::count(read_home_record(home)["sessions"].items, session, &clients::Node::text) > 0;
  });
  for (const std::string& home : homes) {
    make_dirs(home + "/home");
    lock_ = open_dir(home);
    if (!lock_file(lock_, LOCK_EX | LOCK_NB)) continue;
    directory_ = home;
    break;
  }
  if (directory_.empty())
    throw Error(fmt::format("{} runs {} times in this project, which is the limit", agent, kMostHomes));
  is_spare_ = directory_ != homes[0];
  // The last run may have changed it.
  check(::chmod(path().str().c_str(), 0700), "set the mode of", path().str());
  give_away(AT_FDCWD, path());

  const clients::Node record = read_home_record(directory_);
  seed_ = record["seed"].text.empty() ? random_hex(16) : record["seed"].text;
  for (const clients::Node& item : record["files"].items) versions_[item["name"].text] = item["version"].text;
  sessions_.push_back(session);
  for (const clients::Node& item : record["sessions"].items) {
    if (item.text != session && sessions_.size() < kMostSessionsNoted) sessions_.push_back(item.text);
  }
}

// Root's sandbox writes as the workspace's owner.
void Home::give_away(int directory, const std::string& name) const {
  if (::geteuid() == 0)
    check(::fchownat(directory, name.c_str(), owner_.st_uid, owner_.st_gid, AT_SYMLINK_NOFOLLOW),
          "give the workspace's owner", name);
}

void Home::put(const std::string& name, const std::string& version,
               const std::function<std::string()>& content, mode_t mode) {
  const RootDir root(path());
  const std::string key = percent_encoded(name, "/");
  if (versions_[key] == version && root.find(name, false)) return;
  const RelPath file(name);
  RelPath above;
  for (const std::string& step : file.parent().names())
    give_away(root.make_directory((above = above / step).str()).fd.get(), ".");
  const Fd directory = root.make_directory(above.str()).fd;
  const std::string bytes = content();
  remove_tree(directory.get(), file.names().back());
  write_all(open_at(directory.get(), file.names().back(), O_WRONLY | O_CREAT | O_EXCL, mode).get(), bytes,
            name);
  give_away(directory.get(), file.names().back());
  versions_[key] = version;
}

std::optional<std::string> Home::read(const std::string& name) const {
  const auto entry = RootDir(path()).find(name, false);
  if (!entry || !S_ISREG(entry->status.st_mode) || static_cast<uint64_t>(entry->status.st_size) > kMiB)
    return std::nullopt;
  return read_to_end(open_at(entry->parent.get(), entry->name, O_RDONLY | O_NOFOLLOW).get(), name);
}

void Home::remove(const std::string& name) {
  if (const auto entry = RootDir(path()).find(name, false))
    ::unlinkat(entry->parent.get(), entry->name.c_str(), 0);
}

void Home::save() const {
  using clients::Node;
  Node files{.kind = Node::Kind::kList};
  for (const auto& [name, version] : versions_)
    files.append(Node::map({{"name", Node::of(name)}, {"version", Node::of(version)}}));
  replace_file(directory_ + "/record.json",
               on_one_line(Node::map(
                   {{"seed", Node::of(seed_)}, {"sessions", Node::of(sessions_)}, {"files", files}})));
}

}  // namespace ironctl::agents
