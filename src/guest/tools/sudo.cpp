#include <getopt.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"
#include "base/process.hpp"
#include "guest/tools/tools.hpp"

namespace ironctl::guest {
namespace {

struct SudoFlags {
  std::string user;
  std::string group;
  std::string directory;
  bool keeps_home = false;
  bool sets_home = false;
  bool shell = false;
  bool login = false;
  // Those that are about a password, which nobody is asked for, need no command.
  bool needs_command = true;
  // Only says what may be run.
  bool lists = false;
  Words rest;
};

SudoFlags read_sudo_flags(Words words) {
  constexpr std::array<option, 17> kLongForms{{{"askpass", 0, nullptr, 'A'},
                                               {"chdir", 1, nullptr, 'D'},
                                               {"group", 1, nullptr, 'g'},
                                               {"help", 0, nullptr, 'l'},
                                               {"list", 0, nullptr, 'l'},
                                               {"login", 0, nullptr, 'i'},
                                               {"non-interactive", 0, nullptr, 'n'},
                                               {"preserve-env", 2, nullptr, 'E'},
                                               {"prompt", 1, nullptr, 'p'},
                                               {"reset-timestamp", 0, nullptr, 'k'},
                                               {"set-home", 0, nullptr, 'H'},
                                               {"shell", 0, nullptr, 's'},
                                               {"stdin", 0, nullptr, 'S'},
                                               {"user", 1, nullptr, 'u'},
                                               {"validate", 0, nullptr, 'v'},
                                               {"version", 0, nullptr, 'l'},
                                               {}}};
  words.insert(words.begin(), "sudo");
  const std::vector<char*> argv = c_strings(words);
  SudoFlags flags;
  for (int flag = 0; (flag = ::getopt_long(static_cast<int>(words.size()), argv.data(),
                                           "+AD:EHKSVg:hiklnp:su:v", kLongForms.data(), nullptr)) != -1;) {
    if (flag == '?') throw Error("this is ironctl's sudo, which takes -u, -g, -i, -s, -D, -E, -H, -n and -S");
    if (flag == 'u') flags.user = optarg;
    if (flag == 'g') flags.group = optarg;
    if (flag == 'D') flags.directory = optarg;
    flags.keeps_home = flags.keeps_home || (flag == 'E' && optarg == nullptr);
    flags.sets_home = flags.sets_home || flag == 'H' || flag == 'i';
    flags.shell = flags.shell || flag == 's' || flag == 'i';
    flags.login = flags.login || flag == 'i';
    flags.lists = flags.lists || flag == 'l' || flag == 'V' || flag == 'h';
    flags.needs_command = flags.needs_command && flag != 'k' && flag != 'K' && flag != 'v';
  }
  flags.rest.assign(words.begin() + optind, words.end());
  return flags;
}

// As sudo hands words to a shell: variables in them are expanded, and nothing else.
std::string as_shell_line(const Words& words) {
  std::string line;
  for (const std::string& word : words) {
    for (const char letter : word)
      line.append(std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '$'
                      ? ""
                      : "\\")
          .push_back(letter);
    line += word.empty() ? "'' " : " ";
  }
  return line;
}

}  // namespace

int run_sudo(const Words& words) {
  SudoFlags flags = read_sudo_flags(words);
  if (flags.lists)
    return std::puts("This is ironctl's sudo. It runs any command as the sandbox's root, with no password.") <
           0;
  const User user = find_user(flags.user + ":" + flags.group);
  Words assignments;
  while (!flags.rest.empty() && flags.rest[0].find('=') < flags.rest[0].find('/')) {
    assignments.push_back(flags.rest[0]);
    flags.rest.erase(flags.rest.begin());
  }
  Words argv = flags.rest;
  if (flags.shell) {
    argv = {user.shell};
    if (flags.login) argv.emplace_back("-l");
    if (!flags.rest.empty()) argv.insert(argv.end(), {"-c", as_shell_line(flags.rest)});
  }
  if (argv.empty() && flags.needs_command) throw Error("give a command to run, or -i for a shell");
  if (argv.empty()) return 0;
  if (!flags.directory.empty()) check(::chdir(flags.directory.c_str()), "enter", flags.directory);
  if (flags.login && flags.directory.empty()) std::ignore = ::chdir(user.home.c_str());

  // Every variable is kept, as the network depends on some.
  Delegation request{.account = user, .start = start_like_this_process(argv)};
  wire::Start& start = request.start;
  start.umask |= 022;
  const char* path = std::getenv("PATH");
  set_variable(start, "PATH",
               std::string(path != nullptr ? path : "/usr/bin:/bin") + ":/usr/local/sbin:/usr/sbin:/sbin");
  set_variable(start, "SUDO_USER", find_user(std::to_string(::getuid())).name);
  set_variable(start, "SUDO_UID", std::to_string(::getuid()));
  set_variable(start, "SUDO_GID", std::to_string(::getgid()));
  for (const char* name : {"USER", "LOGNAME"}) set_variable(start, name, user.name);
  if (flags.sets_home || !flags.keeps_home) set_variable(start, "HOME", user.home);
  for (const std::string& text : assignments)
    set_variable(start, text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  if (user.uid == 0 || user.uid != ::getuid()) return delegate(std::move(request));
  // Among root's ids, this one may stand for somebody else.
  ::execvpe(argv[0].c_str(), c_strings(argv).data(), c_strings(start.environment).data());
  throw os_error(errno, "run", argv[0]);
}

}  // namespace ironctl::guest
