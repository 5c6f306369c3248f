#include "agents/preparation.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
#include <sha2.h>
#include <unistd.h>

#include <algorithm>

#include "agents/settings_edit.hpp"
#include "base/text.hpp"
#include "clients/entry.hpp"
#include "egress/inspection.hpp"
#include "policy/search_path.hpp"

namespace ironctl::agents {
namespace {

constexpr size_t kMostFilesCopied = 10'000;
constexpr uint64_t kLargestFileCopied = 4 * kMiB;
constexpr size_t kDeepestCopy = 16;

std::string sha256_of(const std::string& bytes) {
  std::array<char, SHA256_DIGEST_STRING_LENGTH> hex{};
  return SHA256Data(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), hex.data());
}

Endpoint endpoint_of(const std::string& url) {
  const bool secure = to_lower(url).starts_with("https://");
  const size_t start = url.find("//") + 2;
  const std::string authority = url.substr(start, url.find_first_of("/?#", start) - start);
  // Not quoted, as it may hold a password.
  if ((!secure && !to_lower(url).starts_with("http://")) || contains(authority, "@"))
    throw Error("the agent's base URL is not https://HOST[:PORT][/PATH], with no password in it. Correct it");
  Endpoint endpoint = Endpoint::parse(authority);
  if (endpoint.port == 0) endpoint.port = secure ? 443 : 80;
  return endpoint;
}

void merge_into(clients::Document& document, KeyPath& path, const Node& value) {
  if (!value.is_map() || !document.at(path).is_map()) return document.set(path, value);
  for (const Node& member : value.items) {
    path.push_back(member.key);
    merge_into(document, path, member);
    path.pop_back();
  }
}

}  // namespace

bool is_credential(const std::string& name) {
  return std::ranges::any_of(split(name, '_'), [](const std::string& word) {
    return contains(" KEY APIKEY TOKEN SECRET PASSWORD PASSPHRASE CREDENTIALS HEADERS ", " " + word + " ");
  });
}

std::string variable_or(const std::string& name, const std::string& fallback) {
  return environment_variable(name.c_str()).value_or(fallback);
}

Preparation::Hosts Preparation::allow(std::string_view names) {
  Hosts hosts;
  for (const std::string& name : split(names, ' ')) hosts.push_back(HostRule::parse(name + ":443"));
  policy_.allow_hosts.insert(policy_.allow_hosts.end(), hosts.begin(), hosts.end());
  return hosts;
}

Preparation::Hosts Preparation::allow_model(const std::string& base_url, std::string_view usual) {
  if (base_url.empty()) return allow(usual);
  const Endpoint endpoint = endpoint_of(base_url);
  if (!names_loopback(endpoint)) {
    policy_.allow_hosts.push_back({endpoint});
  } else if (std::ranges::count(policy_.forwarded, endpoint.port, &PortPair::guest) == 0) {
    policy_.forwarded.push_back({endpoint.port, endpoint.port});
  }
  return {{endpoint}};
}

Secret& Preparation::add_secret(const std::string& name, const Hosts& hosts) {
  policy_.env.erase(name);
  credentials = "its key stays outside";
  return policy_.secrets.emplace_back(Secret{.name = name, .hosts = hosts});
}

std::string Preparation::keep_outside(const std::string& value, const Hosts& hosts, const std::string& file,
                                      const KeyPath& keys) {
  // Such as the "x" that a local model wants.
  if (value.size() < kShortestSecret) return value;
  const std::string name = fmt::format("IRONCTL_KEY_{}", policy_.secrets.size() + 1);
  // The same in each run, as an agent remembers which key the user has approved.
  std::string placeholder = make_placeholder(value, sha256_of(home_.seed() + name));
  Secret& secret = add_secret(name, hosts);
  secret.placeholder = placeholder;
  secret.value = value;
  secret.file = file;
  secret.keys = keys;
  replace(value, placeholder);
  signs_of_keys_.push_back(value);
  return placeholder;
}

bool Preparation::keep_variable_outside(const std::string& name, const Hosts& hosts, std::string value) {
  signs_of_keys_.insert(signs_of_keys_.end(), {name + "=", "\"" + name + "\""});
  // The user's own --secret decides.
  if (std::ranges::count(policy_.secrets, name, &Secret::name) > 0) {
    credentials = "its key stays outside";
    return true;
  }
  if (value.empty()) value = policy_.env.contains(name) ? policy_.env.at(name) : variable_or(name);
  value = trim(value);
  if (value.empty()) return false;
  policy_.env[name] = keep_outside(value, hosts);
  return true;
}

void Preparation::keep_output_outside(const std::string& name, const Hosts& hosts,
                                      std::vector<std::string> command) {
  add_secret(name, hosts).command = std::move(command);
}

void Preparation::use_login(const std::string& name, std::optional<time_t> expiry,
                            const std::function<Node()>& stand_in, std::string_view login_hosts) {
  constexpr time_t kLeastLife = time_t{30} * 60;
  const std::optional<std::string> inside = home_.read(name);
  const bool is_own = inside && !contains(*inside, kNoRefresh) && contains(*inside, "efresh");
  // Its refresh token is never used here: that would log the host out.
  if (!is_own && expiry && *expiry > std::time(nullptr) + kLeastLife) {
    write(name, on_one_line(stand_in()));
    const time_t hours = (*expiry - std::time(nullptr) + kLeastLife) / 3600;
    credentials = hours < 24 ? fmt::format("its login stays outside, and holds for {} h", hours)
                             : "its login stays outside";
    return;
  }
  if (!is_own) home_.remove(name);
  allow(login_hosts);
  if (is_own) credentials = "its login was made inside, and commands can read it";
  if (!is_own && expiry)
    credentials =
        "your login has expired: start the agent once outside, or log in inside, where commands can read "
        "that";
}

void Preparation::pass_variables(std::string_view prefixes) {
  for (const std::string& variable : own_environment()) {
    const std::string name = variable_name(variable);
    const std::string value = variable.substr(std::min(name.size() + 1, variable.size()));
    const auto starts_it = [&](const std::string& prefix) { return name.starts_with(prefix); };
    if (std::ranges::any_of(split(prefixes, ' '), starts_it) && !is_credential(name) &&
        !value.starts_with('/') && !value.starts_with('~'))
      set(name, value);
  }
}

clients::Document Preparation::settings(const std::string& path, std::string_view client) const {
  try {
    const clients::Syntax& syntax = clients::syntax_of(path);
    clients::Document document(
        syntax, exists(path) && !is_within_reach(policy_, path) ? read_file(path, syntax.max_bytes) : "");
    for (const SetupRecord& record : SetupRecord::all(locations_)) record.take_back(path, document);
    if (!client.empty()) document.remove(clients::entry_path(clients::find_client(client), document));
    return document;
  } catch (const Error& error) {
    throw error.within(path);
  }
}

void Preparation::relocate(const std::string& directory, const std::string& name) {
  replace(directory + "/", fmt::format("{}/{}/", kGuestHome, name));
}

std::string Preparation::rewritten(std::string bytes) const {
  for (const auto& [from, to] : replacements_) {
    for (size_t at = 0; (at = bytes.find(from, at)) != std::string::npos; at += to.size())
      bytes.replace(at, from.size(), to);
  }
  return bytes;
}

void Preparation::write(const std::string& name, std::string bytes) {
  bytes = rewritten(std::move(bytes));
  home_.put(name, sha256_of(bytes), [&] { return bytes; });
}

void Preparation::merge(const std::string& name, const Node& settings) {
  std::string bytes = rewritten(on_one_line(settings));
  home_.put(name, sha256_of(bytes), [&] {
    try {
      clients::Document document(clients::kJson, home_.read(name).value_or("{}"));
      KeyPath path;
      merge_into(document, path, clients::kJson.read(bytes));
      return document.bytes();
    } catch (const Error& error) {
      remarks.push_back(fmt::format("the agent's own {} starts afresh: {}", name, error.what()));
      return bytes;
    }
  });
}

void Preparation::look_for_keys_in_project() {
  const RootDir project(workspace());
  for (const char* name :
       {".env", ".env.local", ".envrc", ".claude/settings.json", ".claude/settings.local.json",
        ".codex/config.toml", ".gemini/.env", ".mcp.json", "opencode.json"}) {
    const auto hides_it = [&](const std::string& pattern) {
      return ::fnmatch(pattern.c_str(), absolute_path(name, workspace().str()).c_str(), FNM_LEADING_DIR) ==
                 0 ||
             pattern.ends_with(fmt::format("**/{}", name));
    };
    const auto file = project.find(name);
    if (!file || !S_ISREG(file->status.st_mode) || std::ranges::any_of(policy_.deny_paths, hides_it))
      continue;
    const Fd opened(::openat(file->parent.get(), file->name.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    const std::string text = opened ? read_exactly(opened.get(), 64 * kKiB, name) : "";
    if (std::ranges::any_of(signs_of_keys_, [&](const std::string& sign) { return contains(text, sign); })) {
      credentials = fmt::format("commands can read the key in {0}, unless you add --deny-path {0}", name);
      return;
    }
  }
}

void Preparation::copy(const std::string& path, const std::string& name) {
  FileStatus status{};
  // Links are followed, as dotfiles often are links, but not to or through what a command could have changed.
  if (::stat(path.c_str(), &status) < 0 || ::access(path.c_str(), R_OK) < 0) return;
  if (is_symlink(path) && is_within_reach(policy_, path)) return;
  if (S_ISDIR(status.st_mode) && RelPath(name).names().size() < kDeepestCopy) {
    for (const std::string& entry : list_dir_if_readable(path)) {
      if (entry != ".git" && !entry.starts_with("ironctl"))
        copy(fmt::format("{}/{}", path, entry), fmt::format("{}/{}", name, entry));
    }
  }
  if (!S_ISREG(status.st_mode) || ++files_copied_ > kMostFilesCopied + 1) return;
  if (files_copied_ > kMostFilesCopied) {
    remarks.push_back(fmt::format("the settings have more than {} files, so {} and the rest are left out",
                                  kMostFilesCopied, path));
  } else if (static_cast<uint64_t>(status.st_size) > kLargestFileCopied) {
    remarks.push_back(
        fmt::format("{} is larger than {}, and is left out", path, describe_size(kLargestFileCopied)));
  } else {
    const auto content = [&] {
      const std::string bytes = read_file(path, kLargestFileCopied);
      return bytes.find('\0') == std::string::npos ? rewritten(bytes) : bytes;
    };
    home_.put(name, change_stamp(status), content, status.st_mode & 0700);
  }
}

}  // namespace ironctl::agents
