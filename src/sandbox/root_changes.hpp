#pragma once

#include <set>

#include "sandbox/plan.hpp"
#include "wire/tree_stream.hpp"

namespace ironctl {

// What a writable root lies over. It is part of a session's saved root, so new fields go at the end.
struct RootBase {
  std::string image;
  std::string rootfs;
  // The host's directories that are bound into it, by their places.
  std::map<std::string, std::string> grafts;
  // The commands' user, and whether the guest's root is that user to the kernel.
  uint32_t user = 0;
  bool root_is_the_user = false;

  static RootBase of(const SandboxPlan& plan);
  void visit(auto& field) { field(image, rootfs, grafts, user, root_is_the_user); }
};

// Turns what the guest says has changed, which is hostile input, into items that are safe to make a layer of.
// Each has a clean absolute path, comes once, and comes after its directory. A hard link follows its file.
// What a directory has lost becomes kRemoved.
class RootChanges {
 public:
  // It is to read a file's content from the reader.
  using Sink = std::function<void(const wire::TreeItem&, wire::ItemReader&)>;

  explicit RootChanges(RootBase base) : base_(std::move(base)) {}

  // Each stream is taken as the changes since the one before.
  void read(int fd, const Sink& sink);

 private:
  [[nodiscard]] std::vector<std::string> names_before(const std::string& directory) const;
  void forget(const std::string& path);

  RootBase base_;
  std::map<std::string, std::vector<std::string>> listings_;
  // Nothing of the base shows at or below these any more.
  std::set<std::string> replaced_;
};

}  // namespace ironctl
