#include "scan/input/walk.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"

namespace ironctl::scan {
namespace {

constexpr size_t kMaxLevels = 200;
constexpr std::array<std::string_view, 7> kToolDirectories{".git",  ".hg",      ".svn",        ".terraform",
                                                           ".venv", ".aws-sam", "node_modules"};

class FileFinder {
 public:
  FileFinder(std::string root, bool (*wanted)(std::string_view), std::vector<std::string> excluded)
      : root_(std::move(root)), wanted_(wanted), excluded_(std::move(excluded)) {
    for (std::string& glob : excluded_) {
      while (glob.ends_with('/')) glob.pop_back();
      if (glob.starts_with("./")) glob.erase(0, 1);
      if (contains(glob, "/") && !glob.starts_with('/')) glob.insert(0, "/");
    }
  }

  std::vector<std::string> find() {
    enter(open_dir(root_), "", 0);
    std::sort(found_.begin(), found_.end());
    return std::move(found_);
  }

 private:
  [[nodiscard]] bool is_excluded(const std::string& name, const std::string& below) const {
    return std::any_of(excluded_.begin(), excluded_.end(), [&](const std::string& glob) {
      return ::fnmatch(glob.c_str(), (glob.starts_with('/') ? "/" + below : name).c_str(), 0) == 0;
    });
  }

  void enter(const Fd& directory, const std::string& prefix, size_t level) {
    for (const auto& [name, is_folder] : list_dir_with_kinds(directory.get())) {
      if (is_folder
              ? std::find(kToolDirectories.begin(), kToolDirectories.end(), name) != kToolDirectories.end()
              : !wanted_(name))
        continue;
      const std::string below = prefix + name;
      if (is_excluded(name, below)) continue;
      if (is_folder) {
        enter(open_folder(directory, name, below, level), below + "/", level + 1);
      } else if (FileStatus status{}; ::fstatat(directory.get(), name.c_str(), &status, 0) == 0
                                          ? S_ISREG(status.st_mode)
                                          : errno != ENOENT) {
        found_.push_back(path_below(root_, below));
      }
    }
  }

  [[nodiscard]] Fd open_folder(const Fd& parent, const std::string& name, const std::string& below,
                               size_t level) const {
    try {
      if (level == kMaxLevels)
        throw Error(fmt::format("it lies deeper than the limit of {} levels", kMaxLevels));
      return open_at(parent.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    } catch (const Error& error) {
      throw Error(
          fmt::format("{}: {}. Leave it out with --exclude", quote(path_below(root_, below)), error.what()));
    }
  }

  std::string root_;
  bool (*wanted_)(std::string_view);
  std::vector<std::string> excluded_;
  std::vector<std::string> found_;
};

}  // namespace

std::vector<std::string> find_files(const std::string& root, bool (*wanted)(std::string_view name),
                                    const std::vector<std::string>& excluded) {
  return FileFinder(root, wanted, excluded).find();
}

bool is_document_name(std::string_view name) {
  const size_t dot = name.rfind('.');
  if (dot == std::string_view::npos) return false;
  const std::string ending = to_lower(name.substr(dot + 1));
  return ending == "yaml" || ending == "yml" || ending == "json";
}

std::string path_below(const std::string& directory, std::string_view name) {
  if (directory == "." || directory == "./" || directory.empty()) return std::string(name);
  return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", name);
}

std::string directory_of(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace ironctl::scan
