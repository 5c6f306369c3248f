#include "checkpoint/tree_place.hpp"

#include "workspace/git.hpp"

namespace ironctl {

TreePlace TreePlace::of_workspace(const std::string& workspace, const Locations& locations) {
  TreePlace place{workspace, workspace};
  place.state = locations.state;
  if (const auto linked = find_linked_repository(workspace, {});
      linked && !is_within(linked->common_dir, workspace)) {
    place.repository = linked->common_dir;
    place.own_git_dir =
        RelPath(".git/" + HostPath(linked->git_dir).relative_to(HostPath(linked->common_dir)).str());
  }
  for (const std::string& own : {locations.store, locations.state, locations.cache, locations.config}) {
    if (!own.empty()) place.hide(HostPath(real_path_so_far(own)));
  }
  return place;
}

void TreePlace::hide(const HostPath& path) {
  if (path.is_within(HostPath(root))) hidden.insert(path.relative_to(HostPath(root)).str());
  if (path.is_within(HostPath(repository)))
    hidden.insert(".git/" + path.relative_to(HostPath(repository)).str());
}

std::string TreePlace::host_path(const RelPath& path) const {
  const RelPath git_dir(".git");
  if (!repository.empty() && path.is_within(git_dir))
    return repository + path.str().substr(git_dir.str().size());
  return HostPath(root) / path;
}

Fd TreePlace::open_directory(const RelPath& path) const {
  constexpr int kFlags = O_PATH | O_DIRECTORY | O_NOFOLLOW;
  std::vector<std::string> names = path.names();
  const bool grafted = !repository.empty() && !names.empty() && names[0] == ".git";
  Fd directory = open_if_exists(AT_FDCWD, grafted ? repository : root, kFlags);
  for (size_t i = grafted ? 1 : 0; directory && i < names.size(); ++i)
    directory = open_if_exists(directory.get(), names[i], kFlags);
  return directory;
}

Fd TreePlace::open_file(const RelPath& path) const {
  const Fd parent = open_directory(path.parent());
  Fd file(::openat(parent.get(), name_of(path).c_str(),
                   O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  return file && S_ISREG(status_of(file).st_mode) ? std::move(file) : Fd();
}

std::string name_of(const RelPath& path) {
  return path.str().substr(path.str().rfind('/') + 1);
}

}  // namespace ironctl
