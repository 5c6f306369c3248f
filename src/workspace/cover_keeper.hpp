#pragma once

#include "workspace/cover_plan.hpp"
#include "workspace/file_check.hpp"
#include "workspace/guard.hpp"
#include "workspace/host_locks.hpp"
#include "workspace/host_view.hpp"
#include "workspace/own_versions.hpp"
#include "workspace/save_relay.hpp"

namespace ironctl {

// Keeps one sandbox's covers in step with the host, for as long as it lives. The init makes them, and says
// which changes are the commands'. A cover vanishes when the host replaces the file under it, and is remade.
class CoverKeeper {
 public:
  // What it refers to outlives the keeper.
  struct Options {
    const Policy& policy;
    const Locations& locations;
    HostView& view;
    // The sandbox's own. Its entry `own` is mounted at own_versions_in_guest().
    HostPath bundle;
    std::map<GuestPath, GuestPath> staged;  // see CoverWishes
    // Waits for the answer. Throws with the code kInitUnreachable if there is none.
    std::function<wire::FileReply(const wire::FileRequest&)> ask_init;
  };

  // Throws if it cannot find out what to protect.
  explicit CoverKeeper(Options options);
  CoverKeeper(const CoverKeeper&) = delete;
  CoverKeeper& operator=(const CoverKeeper&) = delete;

  // Reads what the view's watch has to say. The answer stays until check() has dealt with it.
  FileEvents read_events();
  // When a check is due although nothing more happens.
  [[nodiscard]] std::optional<Clock::time_point> next_check() const;
  // If it throws, a cover may be missing, and no process may run until a later one succeeds.
  FileNews check(const FileCheck& check);

  // A process watches files, and may have done so for this long.
  void start_relay(std::chrono::milliseconds missed);
  // Whether it can show this mounted file's new text, now that the host has replaced the file.
  [[nodiscard]] bool can_stand_in_for(const HostPath& source) const;
  // A note on the cover, if any, that this line of a command's output complains of.
  [[nodiscard]] std::optional<std::string> explain(std::string_view complaint) const;

 private:
  void find_protected(bool only_hooks);
  void protect_all();
  void follow_quarantine();
  void prepare(const FileCheck& check);
  // One round of looking and covering. Returns whether another is needed.
  bool settle(const FileCheck& check, Touches& touches, FileNews& news);
  Touches ask(const wire::FileRequest& request, wire::FileReply* whole = nullptr);
  CoverWishes make_wishes();
  [[nodiscard]] wire::WatchList make_watch_list() const;
  void find_exposure(const Touches& touches, const wire::FileReply& reply, FileNews& news) const;
  Touches announce_saves(bool command_ended);
  [[nodiscard]] std::vector<std::string> in_guest(const auto& paths) const;

  Options options_;
  HostView& view_ = options_.view;
  std::vector<std::string> notes_;
  Guard guard_;
  OwnVersions own_versions_;
  HostLocks host_locks_;
  std::optional<SaveRelay> relay_;

  std::vector<ProtectedPath> protected_;
  FileStamps protected_sources_;
  FileStamps hook_sources_;
  bool has_old_hooks_ = false;  // that git's settings no longer name
  std::map<HostPath, std::string> locked_;

  // As the init last had them.
  CoverWishes wishes_;
  std::vector<wire::Cover> covers_;
  std::set<std::string> watched_;
  bool covers_in_doubt_ = true;
  bool mask_in_doubt_ = false;
  bool guard_is_outdated_ = false;  // it has paths that are left uncovered, or no longer need protecting
  bool events_lost_ = false;
};

}  // namespace ironctl
