#pragma once

#include "image/transfer/installer.hpp"
#include "image/unpack/decompress.hpp"

namespace ironctl {

// The files that were given to import: a directory, or the members of a tar.
class Bundle {
 public:
  // "-" is stdin. An image's JSON may come after its blobs, so a pipe or a compressed archive is first
  // copied to the store's disk.
  Bundle(const std::string& path, const Installer& installer, const TransferOptions& options);

  // Symlinks are followed, within the bundle.
  [[nodiscard]] bool has(const std::string& name) const { return find(name).has_value(); }
  [[nodiscard]] Blob open(const std::string& name) const;
  [[nodiscard]] std::string read(const std::string& name) const;

  [[nodiscard]] bool is_directory() const { return directory_.has_value(); }
  // Whether a tar has /usr, /etc or the like. Such a one is not read any further, and has no members.
  [[nodiscard]] bool has_system_directory() const { return has_system_directory_; }
  // The tar itself, in a compression that a layer may have.
  [[nodiscard]] Blob whole() const;

 private:
  [[nodiscard]] std::optional<Blob> find(const std::string& name) const;
  void index(Source& plain);

  const TransferOptions& options_;
  std::optional<RootDir> directory_;
  Fd file_;
  std::map<std::string, TarEntry> members_;
  bool has_system_directory_ = false;
};

}  // namespace ironctl
