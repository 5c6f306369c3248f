#include <grp.h>
#include <pwd.h>

#include <charconv>
#include <memory>

#include "base/error.hpp"
#include "guest/tools/tools.hpp"

namespace ironctl::guest {
namespace {

std::optional<uint32_t> as_id(std::string_view text) {
  if (text.starts_with('#')) text.remove_prefix(1);
  uint32_t id = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), id);
  return failure == std::errc() && end == text.data() + text.size() ? std::optional(id) : std::nullopt;
}

// Not through getpwnam, which would load the image's libraries into this static program.
template <typename Entry>
void for_each_entry(const char* path, Entry* (*read)(FILE*), const auto& visit) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(std::fopen(path, "re"), std::fclose);
  while (const Entry* entry = table ? read(table.get()) : nullptr) visit(*entry);
}

}  // namespace

User find_user(const std::string& text) {
  const size_t colon = text.find(':');
  const std::string name = text.substr(0, colon);
  const std::string group_name = colon == std::string::npos ? "" : text.substr(colon + 1);
  const std::optional<uint32_t> uid = name.empty() || name == "root" ? 0 : as_id(name);
  User user{{uid.value_or(0)}};
  if (uid == 0U) user.home = "/root";
  for_each_entry("/etc/passwd", ::fgetpwent, [&](const passwd& entry) {
    if (user.name.empty() && (uid ? entry.pw_uid == *uid : name == entry.pw_name))
      user = {{entry.pw_uid, entry.pw_gid},
              entry.pw_name,
              entry.pw_dir,
              *entry.pw_shell != '\0' ? entry.pw_shell : "/bin/sh"};
  });
  if (!uid && user.name.empty()) throw Error("there is no user " + name + " in /etc/passwd");

  std::optional<uint32_t> gid = group_name == "root" ? 0 : as_id(group_name);
  for_each_entry("/etc/group", ::fgetgrent, [&](const group& entry) {
    if (!gid && group_name == entry.gr_name) gid = entry.gr_gid;
    for (char** member = entry.gr_mem; *member != nullptr && group_name.empty(); ++member) {
      if (user.name == *member) user.groups.push_back(entry.gr_gid);
    }
  });
  if (!gid && !group_name.empty()) throw Error("there is no group " + group_name + " in /etc/group");
  user.gid = gid.value_or(user.gid);
  return user;
}

}  // namespace ironctl::guest
