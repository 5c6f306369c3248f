#include "image/unpack/package_manager.hpp"

#include "base/text.hpp"
#include "image/host_image.hpp"

namespace ironctl {

std::string without_logins(std::string text) {
  for (size_t start = 0; (start = text.find("://", start)) != std::string::npos;) {
    start += 3;
    const size_t at =
        std::string_view(text).substr(start, text.find_first_of(" \t\n/", start) - start).rfind('@');
    if (at != std::string_view::npos) text.erase(start, at + 1);
  }
  return text;
}

void furnish_for_package_manager(RootfsBuilder& builder) {
  constexpr std::string_view kDirectories =
      "/etc/apt/sources.list.d /etc/dpkg/dpkg.cfg.d /home /opt /root /run/lock /srv "
      "/var/cache/apt/archives/partial "
      "/var/cache/debconf /var/lib/apt/lists/partial /var/lib/dpkg/triggers /var/lib/dpkg/updates "
      "/var/log/apt /var/mail /var/spool";
  for (const std::string& path : split(kDirectories, ' '))
    builder.add({.kind = TarEntry::Kind::kDirectory, .name = path, .mode = 0755});
  builder.add({.kind = TarEntry::Kind::kSymlink, .name = "/var/run", .target = "/run"});
  builder.add({.kind = TarEntry::Kind::kSymlink, .name = "/var/lock", .target = "/run/lock"});
  for (const std::string& path : apt_source_files())
    builder.add({.name = path, .mode = 0644}, without_logins(read_file(path)));
  // Without it dpkg takes the triggers for new, and runs those of every package.
  builder.add({.name = "/var/lib/dpkg/triggers/Unincorp", .mode = 0644});
  // Emptied, as the hooks in it talk to the machine's services.
  builder.add({.name = "/etc/apt/apt.conf.d"});
  builder.add({.kind = TarEntry::Kind::kDirectory, .name = "/etc/apt/apt.conf.d", .mode = 0755});
  // The accounts of every new Debian system, and none of this machine's.
  for (const std::string table : {"passwd", "group"}) {
    if (const auto standard = try_read_file("/usr/share/base-passwd/" + table + ".master"))
      builder.add({.name = "/etc/" + table, .mode = 0644}, *standard);
  }
}

}  // namespace ironctl
