#include "workspace/git_settings.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/locations.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "policy/search_path.hpp"
#include "workspace/git.hpp"
#include "workspace/host_git.hpp"
#include "workspace/toolchains.hpp"

namespace ironctl {
namespace {

// git's own, without those for logins and servers. Other programs keep tokens in sections of theirs.
constexpr std::string_view kCarriedSections =
    " add advice alias am apply author blame branch checkout clean clone color column commit committer core "
    "delta diff difftool extensions feature fetch filter format fsck gc grep help i18n index init "
    "interactive "
    "lfs log mailinfo merge mergetool notes pack pager pretty protocol pull push rebase remote repack rerere "
    "reset revert sequence stash status submodule tag trailer transfer url user versionsort worktree ";

// They name files and services of the host.
constexpr std::string_view kHostOnlyKeys =
    " core.askpass core.sshcommand core.gitproxy core.fsmonitor core.excludesfile core.attributesfile "
    "commit.template init.templatedir diff.orderfile format.signaturefile user.signingkey lfs.storage "
    "log.showsignature lfs.standalonetransferagent ";

// In place of a command that is left out. git then fails where it would have run that, and says why.
constexpr std::string_view kRefusal =
    "echo ironctl: this setting of git is left out, as it may hold a credential or is too long. >&2; false";

constexpr std::string_view kSigningKeys = " commit.gpgsign tag.gpgsign tag.forcesignannotated push.gpgsign ";

bool is_listed(std::string_view list, std::string_view word) {
  return contains(list, fmt::format(" {} ", word));
}

std::string in_gits_quotes(std::string_view value) {
  std::string text = "\"";
  for (const char letter : value) {
    if (letter == '"' || letter == '\\' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + "\"";
}

// `value` is in git's syntax, with its "=".
std::string config_lines(const std::string& key, const std::string& value) {
  const size_t first = key.find('.');
  const size_t last = key.rfind('.');
  const std::string sub = first == last ? "" : " " + in_gits_quotes(key.substr(first + 1, last - first - 1));
  return fmt::format("[{}{}]\n\t{}{}\n", key.substr(0, first), sub, key.substr(last + 1), value);
}

std::string content_out_of_reach(const Policy& policy, const std::string& path) {
  if (!exists(path) || is_within_reach(policy, path)) return {};
  const FileStatus status = status_at(AT_FDCWD, real_path(path)).value_or(FileStatus{});
  const bool fits =
      S_ISREG(status.st_mode) && static_cast<size_t>(status.st_size) <= UserGitSettings::kMostBytes;
  return fits ? try_read_file(path).value_or("") : "";
}

}  // namespace

bool looks_like_credential(std::string_view text) {
  const std::string lower = to_lower(text);
  for (size_t at = 0; (at = lower.find("://", at)) != std::string::npos; at += 3) {
    const std::string authority = lower.substr(at + 3, lower.find_first_of("/ ", at + 3) - at - 3);
    if (contains(authority, "@") && !authority.starts_with("git@")) return true;
  }
  return std::ranges::any_of(std::array{"token", "password", "passwd", "secret", "authorization", "bearer ",
                                        "apikey", "api_key", "api-key", "ghp_", "gho_", "github_pat_",
                                        "glpat-", "pass:", "curl ", "wget ", "sshpass", "-key", "akia"},
                             [&](const char* mark) { return contains(lower, mark); });
}

void UserGitSettings::take(const Policy& policy, const std::string& setting) {
  const auto [key, value] = key_and_value(setting);
  const std::string section = key.substr(0, key.find('.'));
  if (!is_listed(kCarriedSections, section) || is_listed(kHostOnlyKeys, key) || key == section) return;
  if (key.ends_with(".proxy") || key.starts_with("lfs.customtransfer.")) return;
  const auto lose = [&, name = key](bool matters, std::string_view consequence) {
    std::erase_if(lost, [&](const std::string& other) { return other.starts_with(name + " "); });
    if (matters) lost.push_back(fmt::format("{} ({})", name, consequence));
  };
  if (is_listed(kSigningKeys, key)) {
    return lose(!is_listed(" false no off 0 if-asked ", to_lower(value)),
                "nothing is signed, as your keys stay outside. Sign on the host");
  }
  if (key == "core.hookspath" && (value.starts_with('/') || value.starts_with('~'))) {
    const std::string path = typed_path(value, "/");
    const auto shows_it = [&](const Mount& mount) { return GuestPath(path).is_within(mount.destination); };
    const bool seen = is_system_path(path) || is_within(path, "/dev") ||
                      HostPath(path).is_within(policy.workspace) ||
                      std::ranges::any_of(policy.mounts, shows_it);
    carried += config_lines(key, " = " + in_gits_quotes(path));
    return lose(!seen && exists(path), fmt::format("your hooks do not run. Add --mount {}", path));
  }
  // With no key inside, only the address as it was written can work.
  if (section == "url" && value.starts_with("http") && !key.starts_with("url.http") &&
      (contains(key, "@") || contains(key, "ssh:")) && !policy.ssh_agent)
    return;
  if (section == "filter" && key.find('.') != key.rfind('.')) {
    // Or git would store the unfiltered content where the filter's program is missing.
    const std::string filter = key.substr(0, key.rfind('.') + 1);
    if (key.ends_with(".required")) return;
    if (const std::string required = config_lines(filter + "required", ""); !contains(carried, required))
      carried +=
          required + config_lines(filter + "clean", " = cat") + config_lines(filter + "smudge", " = cat");
  }
  // The user chooses the names of these, and their values are commands.
  if (section == "alias" || section == "filter" || key.ends_with(".driver") || key.ends_with(".textconv") ||
      key.ends_with(".command")) {
    if (looks_like_credential(value) ||
        (section == "filter" && carried.size() + setting.size() > kMostBytes)) {
      carried +=
          config_lines(key, " = " + in_gits_quotes((section == "alias" ? "!" : "") + std::string(kRefusal)));
      return;
    }
  } else if (looks_like_credential(is_listed(" user author committer ", section) ? key : setting)) {
    return;
  }
  if (carried.size() + setting.size() > kMostBytes) {
    constexpr std::string_view kTooMany = "all after the first 64 KiB (shorten your settings)";
    if (std::ranges::count(lost, kTooMany) == 0) lost.emplace_back(kTooMany);
    return;
  }
  // With no value at all, a setting is true.
  carried += config_lines(key, contains(setting, "\n") ? " = " + in_gits_quotes(value) : "");
}

UserGitSettings UserGitSettings::for_workspace(const Policy& policy) {
  const std::string& workspace = policy.workspace;
  UserGitSettings settings;
  std::map<std::string, std::string> files{{"core.excludesfile", tools_config_home() + "/git/ignore"},
                                           {"core.attributesfile", tools_config_home() + "/git/attributes"}};
  for (const std::string& path : global_git_config_files()) settings.sources.add(path);
  settings.sources.add(workspace + "/.git/config");
  try {
    // In the workspace, since an includeIf may choose settings by directory.
    const std::vector<std::string> fields = HostGit::out_of_reach(policy).ask(
        {"-C", workspace, "config", "--null", "--show-scope", "--show-origin", "--list"});
    for (size_t i = 0; i + 2 < fields.size(); i += 3) {
      const std::string& origin = fields[i + 1];
      const auto [key, value] = key_and_value(fields[i + 2]);
      const bool is_users = (fields[i] == "global" || fields[i] == "system") && origin.starts_with("file:/");
      // The repository's own settings are in sight, except for those that a copy leaves out.
      if (is_users || key == "user.name" || key == "user.email" ||
          (policy.is_copy_mode() && key.starts_with("filter.")))
        settings.take(policy, fields[i + 2]);
      if (!is_users) continue;
      const std::string source = origin.substr(origin.find('/'));
      settings.sources.add(source);
      // The file's content goes into the sandbox, so no command may have chosen it.
      if (files.contains(key) && !is_within_reach(policy, source))
        files[key] = typed_path(value, user_home());
    }
  } catch (const Error& error) {
    log(LogLevel::kWarning, "the sandbox gets none of git's settings", error);
    settings.lost = {"all (git cannot read them. Run `git config --list` on the host)"};
    return settings;
  }
  for (const auto& file : files) settings.sources.add(file.second);
  settings.ignored = content_out_of_reach(policy, files.at("core.excludesfile"));
  settings.attributes = content_out_of_reach(policy, files.at("core.attributesfile"));
  return settings;
}

std::string UserGitSettings::as_config(std::string_view ignore_path, std::string_view attributes_path) const {
  // A read-only workspace may seem to belong to somebody else, and git would refuse it.
  return carried + fmt::format("[safe]\n\tdirectory = *\n[core]\n\texcludesFile = {}\n", ignore_path) +
         (attributes.empty() ? "" : fmt::format("\tattributesFile = {}\n", attributes_path));
}

}  // namespace ironctl
