#pragma once

#include "base/locations.hpp"
#include "clients/syntax/document.hpp"

// What `ironctl setup` has done to other programs' settings, kept so that it can be checked and taken back.
namespace ironctl::agents {

struct SettingsChange {
  std::string file;
  clients::KeyPath path;
  // `value` was added to the list at that path. Otherwise it was set there, in place of `old`.
  bool appended = false;
  clients::Node value;
  clients::Node old;
  // How many keys of the path were there before.
  size_t existing = 0;

  // Throws where the settings have a single value in place of a table.
  static SettingsChange make(clients::Document& document, SettingsChange change);
  [[nodiscard]] bool holds_in(const clients::Document& document) const;
  // Unless the user has set something else since.
  void take_back(clients::Document& document) const;
};

struct SetupRecord {
  std::string agent;
  std::string project;  // empty for the user's settings
  std::vector<SettingsChange> changes;
  // Settings files that were not there before.
  std::vector<std::string> created;
  // Files that are wholly ours, such as a shell script.
  std::vector<std::string> own_files;

  static std::vector<SetupRecord> all(const Locations& locations);
  [[nodiscard]] std::string path(const Locations& locations) const;
  void save(const Locations& locations) const;
  void take_back(const std::string& file, clients::Document& document) const;
};

}  // namespace ironctl::agents
