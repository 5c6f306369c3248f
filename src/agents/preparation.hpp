#pragma once

#include "agents/home.hpp"
#include "clients/syntax/document.hpp"
#include "policy/policy.hpp"

namespace ironctl::agents {

using clients::KeyPath;
using clients::Node;

// Gets one run of an agent ready: it adds to the policy, and fills the home. The host's files are only read.
class Preparation {
 public:
  using Hosts = std::vector<HostRule>;

  Preparation(Policy& policy, Home& home, const Locations& locations)
      : policy_(policy), home_(home), locations_(locations) {}

  // Before the user's own.
  std::vector<std::string> arguments;
  // For the first line: what has become of the agent's credentials.
  std::string credentials = "no key or login was found, and one made inside can be read there";
  std::vector<std::string> remarks;

  [[nodiscard]] const HostPath& workspace() const { return policy_.workspace; }

  // Each returns the hosts that it has allowed. `names` are separated by spaces, and stand for their HTTPS.
  Hosts allow(std::string_view names);
  // The host of a base URL, or with none the `usual` ones.
  Hosts allow_model(const std::string& base_url, std::string_view usual);

  // Makes it a secret for those hosts, and returns the placeholder, which takes its place in every file that
  // is copied afterwards. With a `file`, a newer value there is used as soon as it is written.
  std::string keep_outside(const std::string& value, const Hosts& hosts, const std::string& file = {},
                           const KeyPath& keys = {});
  // The same for a variable, with the host's value unless another is given. Returns false if it has none.
  bool keep_variable_outside(const std::string& name, const Hosts& hosts, std::string value = {});
  // For a variable whose value a command of the host prints.
  void keep_output_outside(const std::string& name, const Hosts& hosts, std::vector<std::string> command);
  // A subscription's login: `stand_in` is written to the home's file `name`, and has kNoRefresh for its
  // refresh token. If the host's login is missing or about to expire, the agent may log in inside, at
  // `login_hosts`.
  void use_login(const std::string& name, std::optional<time_t> expiry, const std::function<Node()>& stand_in,
                 std::string_view login_hosts);
  static constexpr std::string_view kNoRefresh = "kept-on-the-host";

  // As the sandbox will have it. Empty if it will not.
  [[nodiscard]] std::string variable(const std::string& name) const {
    return policy_.env.contains(name) ? policy_.env.at(name) : "";
  }
  // Unless the policy sets it.
  void set(const std::string& name, const std::string& value) { policy_.env.insert({name, value}); }
  // The host's variables with these prefixes, but for credentials and paths.
  void pass_variables(std::string_view prefixes);

  // The user's settings, without what `ironctl setup` and `mcp install` have put there. Empty if it is
  // missing.
  [[nodiscard]] clients::Document settings(const std::string& path, std::string_view client = {}) const;
  // In what is written from now on, this directory of the host is that one of the home.
  void relocate(const std::string& directory, const std::string& name);
  void replace(const std::string& text, const std::string& with) { replacements_.emplace_back(text, with); }
  void write(const std::string& name, std::string bytes);
  // For a JSON file that the agent keeps its own things in, which stay.
  void merge(const std::string& name, const Node& settings);
  // A file or a tree. What is missing is passed over.
  void copy(const std::string& path, const std::string& name);
  // Last of all: amends `credentials` if a file of the project, which commands can read, has a key too.
  void look_for_keys_in_project();

 private:
  [[nodiscard]] std::string rewritten(std::string bytes) const;
  Secret& add_secret(const std::string& name, const Hosts& hosts);

  Policy& policy_;
  Home& home_;
  const Locations& locations_;
  std::vector<std::pair<std::string, std::string>> replacements_;
  // The keys, and the variables that hold them.
  std::vector<std::string> signs_of_keys_;
  size_t files_copied_ = 0;
};

// By a variable's name.
bool is_credential(const std::string& name);

// The host's variable, or else `fallback`.
std::string variable_or(const std::string& name, const std::string& fallback = {});

}  // namespace ironctl::agents
