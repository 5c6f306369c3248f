#pragma once

#include <memory>
#include <string>

#include "base/fd.hpp"
#include "base/owned_dir.hpp"

namespace ironctl {

// Unpacked images on disk; docs/architecture.md has the layout. Work is done in a staging directory and
// published by renaming, so nothing is ever seen half made.
class Store {
 public:
  // Creates the store if there is none. Throws if a later ironctl wrote it.
  explicit Store(std::string path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string rootfs_path(const std::string& id) const { return path_ + "/rootfs/" + id; }

  [[nodiscard]] std::string blobs_path() const { return path_ + "/blobs/sha256"; }

  // Held while images are added or removed, until the descriptor closes. Running one needs no lock.
  [[nodiscard]] Fd lock() const;

  // Keeps a rootfs from being removed while the descriptor is open. Empty if there is no such rootfs.
  [[nodiscard]] Fd lease(const std::string& id) const;

  [[nodiscard]] std::unique_ptr<OwnedDir> stage() const;
  // Removes the staging directories of processes that were killed.
  void sweep() const;
  // False, and nothing is removed, if it is leased.
  [[nodiscard]] bool remove_rootfs(const std::string& id) const;
  // If somebody else has published that id meanwhile, theirs stays: it has the same content.
  void publish_rootfs(const std::string& staged, const std::string& id) const;

 private:
  std::string path_;
};

}  // namespace ironctl
