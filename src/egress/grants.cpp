#include "egress/grants.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "base/state_dir.hpp"
#include "base/text.hpp"
#include "policy/saved_hosts.hpp"

namespace ironctl {

Grants::Grants(const Policy& policy, const std::string& state)
    : key_(random_hex(8)),
      file_(StateDir(state).grants_of(key_)),
      saved_hosts_file_(policy.saved_hosts_file),
      workspace_(policy.workspace) {}

Grants::~Grants() {
  ::unlink(file_.c_str());
}

std::vector<HostRule> Grants::hosts() {
  const std::lock_guard lock(mutex_);
  if (stamps_ && !stamps_->changed()) return hosts_;
  stamps_.emplace().add(file_);
  stamps_->add(saved_hosts_file_);
  hosts_ = read_saved_hosts(saved_hosts_file_, workspace_);
  try {
    const std::string text = try_read_file(file_).value_or("");
    for (const std::string& line : split(text.substr(0, text.rfind('\n') + 1), '\n'))
      hosts_.push_back(HostRule::parse(line));
  } catch (const Error& error) {
    log(LogLevel::kWarning, "the rest of " + file_ + " is not obeyed", error);
  }
  return hosts_;
}

void add_grants(const std::string& state, const std::string& key, const std::vector<HostRule>& hosts) {
  make_dirs(StateDir(state).grants());
  std::string lines;
  for (const HostRule& host : hosts) lines += host.text() + "\n";
  const std::string path = StateDir(state).grants_of(key);
  write_all(open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND).get(), lines, path);
}

void sweep_grants(const std::string& state, const std::vector<std::string>& keys_in_use) {
  // A server may have no sandbox for a while.
  constexpr time_t kWeek = time_t{7} * 24 * 3600;
  for (const std::string& name : list_dir_if_exists(StateDir(state).grants())) {
    const std::string path = StateDir(state).grants() + "/" + name;
    const auto is_this = [&](const std::string& key) { return StateDir(state).grants_of(key) == path; };
    const auto status = status_at(AT_FDCWD, path);
    if (status && status->st_mtime + kWeek < std::time(nullptr) && std::ranges::none_of(keys_in_use, is_this))
      ::unlink(path.c_str());
  }
}

}  // namespace ironctl
