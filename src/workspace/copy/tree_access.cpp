#include "workspace/copy/tree_access.hpp"

#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {

Fd open_forcing(int parent, const std::string& name, int flags) {
  Fd file(::openat(parent, name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const bool directory = (flags & O_DIRECTORY) != 0;
  if (file && (!directory || (status_of(file).st_mode & S_IXUSR) != 0)) return file;
  if (!file && errno != EACCES) throw os_error(errno, "open", quote(name));
  const Fd handle = open_at(parent, name, O_PATH | O_NOFOLLOW);
  const mode_t mode = status_of(handle).st_mode;
  if (S_ISDIR(mode) || S_ISREG(mode))
    ::chmod(path_of(handle).c_str(), (mode & 0777) | S_IRUSR | (directory ? S_IXUSR : 0));
  return open_at(parent, name, flags | O_NOFOLLOW | O_NONBLOCK);
}

Place locate(const Fd& root, const RelPath& path,
             const std::function<void(int, const std::string&)>& on_missing) {
  std::vector<std::string> names = path.names();
  Place place{duplicate(root.get()), names.back(), {}};
  names.pop_back();
  RelPath walked;
  for (const std::string& name : names) {
    walked = walked / name;
    if (on_missing && !status_at(place.parent.get(), name)) on_missing(place.parent.get(), name);
    const auto status = status_at(place.parent.get(), name);
    if (!status || !S_ISDIR(status->st_mode)) return {{}, place.name, status ? walked : RelPath()};
    place.parent = open_at(place.parent.get(), name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
  }
  return place;
}

Version read_version(int parent, const std::string& name, const std::function<void(std::string_view)>& each) {
  const auto status = status_at(parent, name);
  if (!status) return {};
  Version version{Version::kind_of(status->st_mode)};
  if (version.kind == Version::kOther) return version;
  if (version.kind == Version::kSymlink) {
    const std::string target = read_link(parent, name);
    if (each) each(target);
    return {version.kind, target.size(), XXH3_64bits(target.data(), target.size())};
  }
  const Fd file = open_forcing(parent, name, O_RDONLY);
  const std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> hash(XXH3_createState(),
                                                                             XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  std::array<char, 131072> buffer;
  // Only as far as it went at the start, in case something keeps appending.
  while (version.size < static_cast<uint64_t>(status->st_size)) {
    const ssize_t count = check(
        ::pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(version.size)), "read", name);
    if (count == 0) break;
    XXH3_64bits_update(hash.get(), buffer.data(), count);
    if (each) each({buffer.data(), static_cast<size_t>(count)});
    version.size += count;
  }
  version.hash = XXH3_64bits_digest(hash.get());
  return version;
}

bool has_version(const Place& place, const Version& version) {
  const auto status = place.parent ? status_at(place.parent.get(), place.name) : std::nullopt;
  if (!status) return version.kind == Version::kAbsent;
  return Version::kind_of(status->st_mode) == version.kind &&
         static_cast<uint64_t>(status->st_size) == version.size &&
         read_version(place.parent.get(), place.name) == version;
}

}  // namespace ironctl
