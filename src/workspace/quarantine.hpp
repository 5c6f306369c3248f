#pragma once

#include "workspace/file_version.hpp"

namespace ironctl {

// What commands made at protected paths, kept from the host until a person has looked at it.
//
// STATE/quarantine/ID/1-NAME is the file or directory, and STATE/quarantine/ID.v1 its record. The first
// release wrote no records, and several entries in one directory. Those have the id ID-N.
class Quarantine {
 public:
  struct Item {
    std::string id;
    std::string place;  // empty if the command removed the file
    std::string path;   // where it belongs; empty if it has no record
    // FileVersion::digest() of the host's file that it would replace.
    std::string replaces;
    int64_t time = 0;
    // For a repository's config, the text of that file. Its settings can then be merged with later ones.
    std::string base;

    // Throws for a directory, or a large file.
    [[nodiscard]] FileVersion read() const;
  };

  explicit Quarantine(const std::string& state);

  // Takes the entry away from the host's directory. Returns a note on what became of it.
  [[nodiscard]] std::string move_in(const Fd& parent, const HostPath& path) const;
  // Keeps a command's version of a file, whose version on the host stays as it is.
  [[nodiscard]] Item hold(const HostPath& path, const FileVersion& version, const FileVersion& on_host,
                          bool is_git_config = false) const;
  // Makes an item anew that was removed. Its place is not looked at.
  void put_back(Item item, const FileVersion& version) const;

  // Oldest first.
  [[nodiscard]] std::vector<Item> list() const;
  [[nodiscard]] bool has(const std::string& id) const;
  // Throws if there is none.
  [[nodiscard]] Item find(const std::string& id) const;
  // Puts it at `path`, and forgets it. Unless `force`, it throws if what is there is not what it replaces,
  // and cannot be merged with it.
  void restore(const Item& item, const HostPath& path, bool force) const;
  void remove(const Item& item) const;

 private:
  // Gives it a place, and an id and a time unless it has them.
  [[nodiscard]] Item create(Item item, bool has_content) const;

  std::string directory_;
};

// For an owner who may have lost them to a command's chmod.
void grant_owner(const Fd& directory, mode_t needed);

}  // namespace ironctl
