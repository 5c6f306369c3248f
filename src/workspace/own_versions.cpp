#include "workspace/own_versions.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "wire/removed_file.hpp"
#include "workspace/git_config.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

FileVersion version_in(const SmallTree& tree, const RelPath& file) {
  return tree.contains(file) ? tree.at(file) : FileVersion();
}

std::set<RelPath> files_that_differ(const SmallTree& a, const SmallTree& b) {
  std::set<RelPath> files;
  for (const auto& [one, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    for (const auto& [file, version] : *one) {
      if (!other->contains(file) || other->at(file) != version) files.insert(file);
    }
  }
  return files;
}

void put(SmallTree& tree, const RelPath& file, const FileVersion& version) {
  version.kind == FileVersion::Kind::kAbsent ? void(tree.erase(file)) : void(tree[file] = version);
}

}  // namespace

OwnVersions::OwnVersions(Options options) : options_(std::move(options)) {}

std::optional<std::string> OwnVersions::provide(const HostPath& path, const ProtectedPath& rule,
                                                Outflow outflow) {
  const auto status = status_at(AT_FDCWD, path);
  if (!status || (!S_ISDIR(status->st_mode) && !S_ISREG(status->st_mode))) return std::nullopt;
  if (const auto known = copies_.find(path); known != copies_.end()) {
    if (known->second.is_directory == S_ISDIR(status->st_mode)) return known->second.place.name();
    copies_.erase(known);
  }
  if (unfit_.contains(path) && unfit_.at(path) == change_stamp(*status)) return std::nullopt;
  Copy copy{rule, outflow, options_.directory / RelPath(fmt::format("own/{}", ++made_)),
            S_ISDIR(status->st_mode)};
  try {
    copy.host_stamp = stamp_small_tree(path);
    copy.host = read_small_tree(path, [&](const RelPath& file) { return options_.is_hidden(path / file); });
    copy.is_directory ? make_dirs(copy.place, 0755) : write_file(copy.place, "", 0644);
    give_to_owner_of(*status, AT_FDCWD, copy.place);
    for (const auto& [file, version] : copy.host) set_own(copy, file, version);
    if (rule.handling == ProtectedPath::Handling::kOwnVersion)
      take_up_held(path, copy, options_.quarantine.list());
  } catch (const Error& error) {
    log(LogLevel::kInfo, fmt::format("the sandbox has no version of its own of {}", path), error);
    unfit_[path] = change_stamp(*status);
    return std::nullopt;
  }
  return copies_.emplace(path, std::move(copy)).first->second.place.name();
}

void OwnVersions::take_up_held(const std::vector<Quarantine::Item>& items) {
  for (auto& [path, copy] : copies_) {
    if (copy.rule.handling == ProtectedPath::Handling::kOwnVersion) take_up_held(path, copy, items);
  }
}

bool OwnVersions::stands_in_for(const HostPath& path) const {
  return std::ranges::any_of(copies_, [&](const auto& entry) {
    return path.is_within(entry.first) && entry.second.own.contains(path.relative_to(entry.first));
  });
}

// Otherwise the next sandbox would find the work tree behind the branch that the last one switched to.
void OwnVersions::take_up_held(const HostPath& path, Copy& copy, const std::vector<Quarantine::Item>& items) {
  std::map<RelPath, const Quarantine::Item*> newest;
  for (const Quarantine::Item& item : items) {
    const HostPath target(item.path);
    if (!target.is_within(path) || (target == path) == copy.is_directory || options_.is_hidden(target))
      continue;
    const RelPath file = target.relative_to(path);
    if (item.replaces == version_in(copy.host, file).digest()) newest[file] = &item;
  }
  std::vector<std::string> ids;
  for (const auto& [file, item] : newest) {
    if (copy.held.contains(file) && copy.held.at(file).id == item->id) continue;
    try {
      set_own(copy, file, item->read());
      copy.held[file] = *item;
      ids.push_back(item->id);
    } catch (const Error& error) {
      log(LogLevel::kDebug, item->place + " is not shown", error);
    }
  }
  if (ids.empty()) return;
  options_.on_note(
      fmt::format("{} is as an earlier command left it, and not as the host has it. A person can take "
                  "that over with `ironctl quarantine restore {}`, or drop it with `rm`",
                  path, join(ids, " ")));
}

void OwnVersions::set_own(Copy& copy, const RelPath& file, const FileVersion& version) {
  if (copy.is_directory) {
    write_file_version(copy.place / file, version);
  } else {
    check(::chmod(copy.place.str().c_str(), 0644), "set the mode of", copy.place.str());
    overwrite_in_place(copy.place, version.content);
    const mode_t mode = version.kind == FileVersion::Kind::kProgram ? 0755 : 0644;
    ::chmod(copy.place.str().c_str(), copy.outflow == Outflow::kDropped ? mode & 0555 : mode);
    const bool removed = version.kind == FileVersion::Kind::kAbsent;
    const std::array times{timespec{0, UTIME_OMIT},
                           removed ? wire::kRemovedFileTime : timespec{0, UTIME_NOW}};
    check(::utimensat(AT_FDCWD, copy.place.str().c_str(), times.data(), 0), "set the time of",
          copy.place.str());
  }
  put(copy.own, file, version);
}

void OwnVersions::keep_only(const std::set<HostPath>& paths) {
  std::erase_if(copies_, [&](auto& entry) {
    if (paths.contains(entry.first)) return false;
    synchronise(entry.first, copies_.at(entry.first), true);
    return true;
  });
}

void OwnVersions::synchronise(bool collect) {
  for (auto& [path, copy] : copies_) synchronise(path, copy, collect);
}

void OwnVersions::synchronise(const HostPath& path, Copy& copy, bool collect) {
  try {
    const bool is_there = status_at(AT_FDCWD, path).has_value();
    const std::string host_stamp = is_there ? stamp_small_tree(path) : "";
    if (host_stamp == copy.host_stamp && !collect) return;
    const std::string own_stamp = stamp_small_tree(copy.place);
    // A person has restored these, or dropped them.
    std::set<RelPath> to_reset;
    std::erase_if(copy.held, [&](const auto& held) {
      return !options_.quarantine.has(held.second.id) && to_reset.insert(held.first).second;
    });
    if (host_stamp == copy.host_stamp && own_stamp == copy.own_stamp && to_reset.empty()) return;

    const auto is_hidden = [&](const RelPath& file) { return options_.is_hidden(path / file); };
    SmallTree host = is_there ? read_small_tree(path, is_hidden) : SmallTree();
    const bool is_removed = wire::counts_as_removed(status_at(AT_FDCWD, copy.place).value_or(FileStatus{}));
    const SmallTree own = is_removed ? SmallTree() : read_small_tree(copy.place);
    const std::set<RelPath> changed_on_host = files_that_differ(copy.host, host);
    for (const RelPath& file : files_that_differ(copy.own, own)) {
      deal_with(path, copy, file, version_in(own, file), host);
      to_reset.erase(file);
    }
    to_reset.insert(changed_on_host.begin(), changed_on_host.end());
    copy.own = own;
    copy.host = std::move(host);
    copy.own_stamp = own_stamp;
    copy.host_stamp = host_stamp;
    for (const RelPath& file : to_reset) {
      // Its item stays in the quarantine.
      copy.held.erase(file);
      if (copy.is_directory || copy.host.contains(file)) set_own(copy, file, version_in(copy.host, file));
    }
  } catch (const Error& error) {
    log(LogLevel::kInfo, fmt::format("{} was not compared with the sandbox's version", path), error);
    if (collect) {
      options_.on_note(
          fmt::format("{} is protected, and the sandbox's own version of it may differ from the host's. "
                      "Changes to it are not kept: {}",
                      path, error.what()));
    }
  }
}

// `host` is the present state of the host's side, and is kept so.
void OwnVersions::deal_with(const HostPath& path, Copy& copy, const RelPath& file, const FileVersion& changed,
                            SmallTree& host) {
  const HostPath target = path / file;
  const FileVersion base = version_in(copy.host, file);
  const bool host_is_unchanged = version_in(host, file) == base;
  if (copy.outflow == Outflow::kDropped) return;
  const auto earlier = copy.held.extract(file);
  std::string what;
  bool passed = changed == version_in(host, file);
  if (!passed && copy.outflow == Outflow::kWrittenBack && host_is_unchanged) {
    overwrite_in_place(target, changed.content);
    passed = true;
  } else if (!passed && copy.rule.handling == ProtectedPath::Handling::kGitConfig && !copy.is_directory) {
    try {
      // Against the host's, if some were held back before: those are still to be named.
      const std::vector<std::string> keys = pass_harmless_changes(
          options_.policy, target, earlier ? base.content : version_in(copy.own, file).content,
          changed.content, options_.directory.str() + "/git-config");
      passed = keys.empty();
      what = fmt::format(" ({})", join(keys, ", ").substr(0, 300));
    } catch (const Error& error) {
      what = fmt::format(" ({})", error.what());
    }
  } else if (!passed && copy.is_directory && host_is_unchanged && copy.rule.is_harmless(file.names().at(0)) &&
             changed.kind != FileVersion::Kind::kSymlink && !options_.is_hidden(target)) {
    write_file_version(target, changed);
    passed = true;
  }
  if (!options_.is_hidden(target)) put(host, file, read_file_version(target));
  if (!passed) {
    const bool is_config = copy.rule.handling == ProtectedPath::Handling::kGitConfig;
    const Quarantine::Item& item = copy.held[file] = options_.quarantine.hold(
        target, changed, host_is_unchanged ? version_in(host, file) : base, is_config);
    const bool is_removal = item.place.empty();
    options_.on_note(fmt::format(
        "{} is protected, as the host would run or obey it, so its {}{} holds only in the sandbox{}. A "
        "person can "
        "take it over with `ironctl quarantine restore {}`{}",
        target, is_removal ? "removal" : "change", what,
        is_removal && !copy.is_directory ? ", where programs other than git see an empty file" : "", item.id,
        is_config || is_in_git_dir(target.str()) ? "" : ". Until then, a commit on the host would undo it"));
  }
  if (earlier) options_.quarantine.remove(earlier.mapped());
}

}  // namespace ironctl
