#pragma once

#include <set>

#include "policy/policy.hpp"
#include "workspace/protected_paths.hpp"
#include "workspace/quarantine.hpp"

namespace ironctl {

// One sandbox's own versions of protected files and directories, to be mounted in their places. They follow
// the host's. What commands change in them reaches the host only if it is harmless, and else the quarantine.
class OwnVersions {
 public:
  // What becomes of a command's change.
  enum class Outflow {
    kProtected,  // as the ProtectedPath says
    // For a mounted file that the host has replaced:
    kWrittenBack,
    kDropped,
  };
  struct Options {
    const Policy& policy;
    // Empty, and the sandbox's own. Its entry `own` is what the sandbox is shown.
    HostPath directory;
    Quarantine quarantine;
    std::function<bool(const HostPath&)> is_hidden;
    std::function<void(std::string)> on_note;
  };

  explicit OwnVersions(Options options);

  // The name of its version in the shown directory. Nothing if it is too large, or cannot be read.
  std::optional<std::string> provide(const HostPath& path, const ProtectedPath& rule, Outflow outflow);
  // Gives up the others, once their changes are dealt with.
  void keep_only(const std::set<HostPath>& paths);
  // Brings the host's changes in, and with `collect` deals with the commands' too.
  void synchronise(bool collect);
  // Shows what has come to wait in the quarantine, by an undo or from another sandbox. Collect first.
  void take_up_held(const std::vector<Quarantine::Item>& items);
  // Whether commands see a file of these versions there.
  [[nodiscard]] bool stands_in_for(const HostPath& path) const;

 private:
  struct Copy {
    ProtectedPath rule;
    Outflow outflow;
    HostPath place;
    bool is_directory;
    // Each side as it was last seen.
    SmallTree host;
    SmallTree own;
    std::string host_stamp;
    std::string own_stamp;
    std::map<RelPath, Quarantine::Item> held;
  };

  void take_up_held(const HostPath& path, Copy& copy, const std::vector<Quarantine::Item>& items);
  void synchronise(const HostPath& path, Copy& copy, bool collect);
  void deal_with(const HostPath& path, Copy& copy, const RelPath& file, const FileVersion& changed,
                 SmallTree& host);
  void set_own(Copy& copy, const RelPath& file, const FileVersion& version);

  Options options_;
  std::map<HostPath, Copy> copies_;
  // With the status that made them unfit.
  std::map<HostPath, std::string> unfit_;
  size_t made_ = 0;
};

}  // namespace ironctl
