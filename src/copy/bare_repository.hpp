#pragma once

#include "base/owned_dir.hpp"
#include "base/process.hpp"
#include "checkpoint/refs.hpp"

namespace ironctl {

// A repository of ironctl's own making, which lasts as long as this does. It is the only kind that the
// system's git is run in, so git obeys no config and no hook of the copy, the workspace or the user.
class BareRepository {
 public:
  // With these ids as its refs. It is made in the store's directory.
  BareRepository(const CheckpointStore& store, const std::vector<std::string>& ids, bool sha256);

  [[nodiscard]] const std::string& path() const { return directory_.path(); }
  // Lets git read another repository's objects where they are. That one must be the user's own.
  void borrow_objects(const TreePlace& place, const RelPath& git_dir) const;
  // For one that is not: only its plain object files are taken, by link or copy.
  void take_objects(const TreePlace& place, const RelPath& git_dir) const;
  // Fetches those ids with all that they need, and checks each object. Throws if one is unsound or missing.
  void fetch(const BareRepository& from, const std::vector<std::string>& ids) const;

  // Throws if the system has no git.
  [[nodiscard]] ProgramOutput git(std::vector<std::string> words) const;
  [[nodiscard]] bool is_ancestor(const std::string& older, const std::string& newer) const;
  // Whether one of the refs that it was made with, or one of `more` ids, leads to the object.
  [[nodiscard]] bool reaches(const std::string& id, std::vector<std::string> more = {}) const;

 private:
  void take_shallow_roots(const TreePlace& place, const RelPath& git_dir) const;

  OwnedDir directory_;
};

}  // namespace ironctl
