#pragma once

#include "agents/catalog.hpp"
#include "agents/settings_edit.hpp"
#include "clients/launch.hpp"
#include "clients/settings_file.hpp"

namespace ironctl::agents {

// The edits of one `ironctl setup`. They are made in memory, on the settings as they were before any earlier
// setup of this agent, and nothing is written before commit().
class Setup {
 public:
  using Project = std::optional<std::string>;

  Setup(const Agent& agent, Project project, Locations locations);

  [[nodiscard]] bool has_earlier() const { return earlier_.has_value(); }
  // Calls the agent's `contain`. Without it, commit() only takes the earlier setup back.
  void plan(clients::Launch launch);
  // Each file that would change, with its new text. Nothing stands for its removal.
  [[nodiscard]] std::map<std::string, std::optional<std::string>> outcome() const;
  void commit() const;

  // The rest is for `contain`.

  std::vector<std::string> remarks;
  // Whether the agent's own file tools are kept from the deny paths.
  bool denies_paths = false;

  [[nodiscard]] const Policy& policy() const { return launch_.policy; }
  [[nodiscard]] const Project& project() const { return project_; }
  // The project's file of that name, or else the user's.
  [[nodiscard]] std::string place(const std::string& users, std::string_view in_project) const;
  [[nodiscard]] const clients::Node& current(const std::string& file, const clients::KeyPath& path);
  void set(const std::string& file, const clients::KeyPath& path, const clients::Node& value);
  void append(const std::string& file, const clients::KeyPath& list, const clients::Node& value);
  void write(const std::string& file, const std::string& text);
  void register_server();
  // Writes a script into that directory which runs its arguments in the sandbox, and returns its path. It
  // lies with the agent's files, and so still stops commands when ironctl has been removed.
  std::string write_shell(const std::string& directory);

 private:
  struct Edited {
    clients::SettingsFile file;
    clients::Document document;
  };

  Edited& open(const std::string& file);
  void change(SettingsChange change);

  const Agent& agent_;
  Project project_;
  Locations locations_;
  clients::Launch launch_;
  std::optional<SetupRecord> earlier_;
  SetupRecord record_;
  std::map<std::string, Edited> edited_;
  std::map<std::string, std::string> own_files_;
};

// In single quotes, for sh.
std::string shell_quoted(std::string_view text);

// For `doctor`: each agent that this user has, and whether its commands are contained in the current project.
struct Standing {
  std::string name;
  std::string detail;
  std::string cure;  // empty if they are
};
std::vector<Standing> survey_agents(const Locations& locations);

}  // namespace ironctl::agents
