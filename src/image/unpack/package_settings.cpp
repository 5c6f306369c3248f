#include "image/unpack/package_settings.hpp"

#include <md5.h>

#include <array>
#include <set>

#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace ironctl {
namespace {

constexpr int kDeepestSetting = 8;

bool is_public(const std::string& path, const std::string& etc) {
  for (std::string step = path; step != etc; step.resize(step.rfind('/'))) {
    const mode_t mode = status_at(AT_FDCWD, step).value_or(FileStatus{}).st_mode;
    if ((mode & S_IROTH) == 0 || S_ISLNK(mode)) return false;
  }
  return true;
}

void add_links(const std::string& directory, int depth, PackageSettings& settings) {
  for (const std::string& name : list_dir_if_readable(directory)) {
    const std::string path = absolute_path(name, directory);
    const mode_t mode = status_at(AT_FDCWD, path).value_or(FileStatus{}).st_mode;
    if (S_ISDIR(mode) && (mode & S_IROTH) != 0 && depth < kDeepestSetting)
      add_links(path, depth + 1, settings);
    if (!S_ISLNK(mode)) continue;
    const std::string target = read_link(AT_FDCWD, path);
    const std::string next = absolute_path(target, directory);
    if (is_within(next, "/usr") || settings.files.contains(next)) settings.links[path] = target;
  }
}

}  // namespace

PackageSettings PackageSettings::find(std::string_view status, const std::string& etc) {
  PackageSettings settings;
  std::set<std::string> directories;
  for (const std::string& line : split(status, '\n')) {
    // As " /etc/maven/m2.conf MD5".
    const std::vector<std::string> words = line.starts_with(" /etc/") ? split(line, ' ') : split("", ' ');
    if (words.size() < 2 || absolute_path(words[0], "/") != words[0]) continue;
    const std::string path = etc + words[0].substr(4);
    const std::string top = path.substr(0, path.find('/', etc.size() + 1));
    // These are about the machine's services, and ssh must take the sandbox's own way out.
    if (top == etc + "/ssh" || top == etc + "/systemd" || !is_public(path, etc)) continue;
    const FileStatus file = status_at(AT_FDCWD, path).value_or(FileStatus{});
    if (!S_ISREG(file.st_mode) || static_cast<uint64_t>(file.st_size) > kMiB) continue;
    std::string content = try_read_file(path).value_or("");
    std::array<char, MD5_DIGEST_STRING_LENGTH> digest{};
    MD5Data(reinterpret_cast<const uint8_t*>(content.data()), content.size(), digest.data());
    if (words[1] != digest.data()) continue;
    settings.files[path] = {std::move(content), (file.st_mode & S_IXOTH) != 0};
    if (top != path) directories.insert(top);
  }
  for (const std::string& directory : directories) add_links(directory, 1, settings);
  return settings;
}

}  // namespace ironctl
