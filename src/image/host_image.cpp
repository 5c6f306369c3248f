#include "image/host_image.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kShown =
    "/usr /bin /sbin /lib /lib32 /lib64 /libx32 "
    "/etc/alternatives /etc/ld.so.cache /etc/localtime /etc/timezone /etc/os-release /etc/protocols "
    "/etc/services "
    "/etc/mime.types "
    // Certificates, as Debian, Red Hat and Arch keep them. Private keys lie in other directories.
    "/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/ca-trust/extracted /etc/pki/tls/cert.pem "
    "/etc/pki/tls/certs/ca-bundle.crt /etc/ca-certificates/extracted";

// Not dpkg's whole directory, whose lock files only root may read. Of the triggers only ldconfig's, since the
// others rebuild caches that are not shown, for minutes.
constexpr std::string_view kShownForPackages =
    "/var/lib/dpkg/status /var/lib/dpkg/arch /var/lib/dpkg/diversions /var/lib/dpkg/info "
    "/var/lib/dpkg/alternatives "
    "/var/lib/dpkg/triggers/ldconfig /etc/apt/trusted.gpg "
    "/etc/apt/trusted.gpg.d "
    "/etc/apt/keyrings /etc/apt/preferences.d /etc/ca-certificates.conf /etc/shells "
    "/etc/pam.d/common-account "
    "/etc/pam.d/common-auth /etc/pam.d/common-password /etc/pam.d/common-session "
    "/etc/pam.d/common-session-noninteractive";

}  // namespace

std::vector<std::string> apt_source_files() {
  std::vector<std::string> paths{"/etc/apt/sources.list"};
  for (const std::string& name : list_dir_if_readable("/etc/apt/sources.list.d"))
    paths.push_back("/etc/apt/sources.list.d/" + name);
  std::erase_if(paths, [](const std::string& path) {
    const mode_t mode = status_at(AT_FDCWD, path).value_or(FileStatus{}).st_mode;
    return !S_ISREG(mode) || (mode & S_IROTH) == 0;
  });
  return paths;
}

HostImage HostImage::survey(bool with_packages) {
  std::vector<std::string> paths = split(kShown, ' ');
  // Debian's Java does not start without its security settings.
  for (const std::string& name : list_dir(open_dir("/etc").get())) {
    if (name.starts_with("java-")) paths.push_back(fmt::format("/etc/{}/security", name));
  }
  HostImage image;
  // Raise it when furnish() changes, so that the rootfs is made again.
  std::string fingerprint = "3";
  // The packages' own settings change only with the packages.
  fingerprint += change_stamp(status_at(AT_FDCWD, kPackageDatabase).value_or(FileStatus{}));
  if (with_packages) {
    for (const std::string& path : split(kShownForPackages, ' ')) paths.push_back(path);
    fingerprint += "packages 2";
    for (const std::string& path : apt_source_files())
      fingerprint += change_stamp(status_at(AT_FDCWD, path).value_or(FileStatus{}));
  }
  for (const std::string& path : paths) {
    FileStatus status{};
    if (::lstat(path.c_str(), &status) < 0 || (status.st_mode & S_IROTH) == 0) continue;
    fingerprint += path;
    if (S_ISDIR(status.st_mode)) {
      image.mounts.push_back({.source = HostPath(path), .destination = GuestPath(path), .immutable = true});
    } else if (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) {
      image.copies.push_back(path);
      fingerprint += ":" + change_stamp(status);
    }
  }
  image.rootfs_id = fmt::format("host-{:016x}", std::hash<std::string>()(fingerprint));
  return image;
}

}  // namespace ironctl
