#pragma once

#include <map>
#include <unordered_set>

#include "base/root_dir.hpp"
#include "base/units.hpp"
#include "image/unpack/tar_reader.hpp"

namespace ironctl {

// For all layers of an image together.
struct UnpackLimits {
  uint64_t bytes = 32 * kGiB;
  uint64_t entries = 2'000'000;

  // Each throws for a total past its limit.
  void check_bytes(uint64_t total) const;
  void check_entries(uint64_t total) const;
  // Of a tar's own bytes, which include headers and whatever follows its end.
  void check_stream(uint64_t total) const { check_bytes(total - std::min(total, entries * kKiB + kMiB)); }
};

// Applies layers to a new directory, by the OCI rules. No entry can touch anything outside it.
class RootfsBuilder {
 public:
  RootfsBuilder(const std::string& path, UnpackLimits limits);

  void apply_layer(TarReader& tar);
  // Adds an entry that comes from no tar.
  void add(const TarEntry& entry, std::string_view content = {});
  // Gives the directories their modes and times. Until then they stay writable, so that no layer needs root.
  void finish();

  [[nodiscard]] const RootDir& root() const { return root_; }

 private:
  using Content = std::function<void(const TarReader::Writer&)>;
  struct DirectoryFinish {
    mode_t mode;
    timespec modified;
  };

  void apply(const TarEntry& entry, const Content& content);

  void create(const TarEntry& entry, const RootDir::Directory& parent, const std::string& name,
              const Content& content);
  void create_file(const TarEntry& entry, int parent, const std::string& name, const Content& content) const;
  void create_hard_link(const TarEntry& entry, const RootDir::Directory& parent, const std::string& name);
  void set_owner(const TarEntry& entry, int parent, const std::string& name) const;
  void white_out(const std::string& parent_path, const std::string& marker);
  void remove_older(const RootDir::Directory& parent, const std::string& name);
  void remove(const RootDir::Directory& parent, const std::string& name);
  void mark_written(std::string path);

  RootDir root_;
  UnpackLimits limits_;
  bool keep_owners_;
  uint64_t bytes_ = 0;
  uint64_t entries_ = 0;
  uint64_t name_bytes_ = 0;
  bool has_lower_layers_ = false;
  // What this layer wrote, with all ancestors: its whiteouts spare these.
  std::unordered_set<std::string> written_;
  std::unordered_set<std::string> skipped_devices_;
  std::map<std::string, DirectoryFinish> directories_;
  // Entries mostly come directory by directory, so the last one stays open.
  std::optional<std::string> last_parent_path_;
  RootDir::Directory last_parent_;
};

}  // namespace ironctl
