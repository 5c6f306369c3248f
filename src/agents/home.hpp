#pragma once

#include <map>

#include "base/locations.hpp"
#include "base/path.hpp"
#include "base/root_dir.hpp"

namespace ironctl::agents {

// An agent's home directory for one project, which lasts from run to run. Its content is the sandbox's, and
// so is hostile. No two sandboxes have one at the same time, as the locks of the agent's databases would not
// hold.
class Home {
 public:
  // Takes the first that is free, but first tries the one that this session had last time.
  Home(const Locations& locations, const HostPath& workspace, const std::string& agent,
       const std::string& session);

  [[nodiscard]] HostPath path() const { return HostPath(directory_ + "/home"); }
  // Whether another run has the usual one, with the agent's history.
  [[nodiscard]] bool is_spare() const { return is_spare_; }
  // Random, and the same for each run.
  [[nodiscard]] const std::string& seed() const { return seed_; }

  // Writes the file unless it is there and was last written from the same `version`. So what the agent has
  // changed stays, until the user changes the original.
  void put(const std::string& name, const std::string& version, const std::function<std::string()>& content,
           mode_t mode = 0600);
  // Nothing unless it is a plain file of at most 1 MiB.
  [[nodiscard]] std::optional<std::string> read(const std::string& name) const;
  void remove(const std::string& name);
  // Once, after the last put().
  void save() const;

 private:
  void give_away(int directory, const std::string& name) const;

  std::string directory_;
  Fd lock_;
  FileStatus owner_;
  bool is_spare_ = false;
  std::string seed_;
  std::vector<std::string> sessions_;
  std::map<std::string, std::string> versions_;
};

}  // namespace ironctl::agents
