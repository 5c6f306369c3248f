#include "cli/command_line.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/completion.hpp"
#include "cli/output.hpp"
#include "sandbox/result.hpp"

namespace ironctl::cli {
namespace {

using Words = std::vector<std::string>;

void set_up_process() {
  // A closed stdio descriptor would be reused for a file of ours, and then written to.
  for (int fd = 0; fd < 3; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) check(::open("/dev/null", O_RDWR), "open /dev/null");
  }
  // These become errors of the call that causes them.
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGTTIN}) std::signal(signal, SIG_IGN);
  // A stopped ironctl would keep no deadline and watch no memory, while its sandboxes ran on.
  for (const int signal : {SIGTSTP, SIGTTOU}) std::signal(signal, SIG_IGN);
  // Each proxied connection takes several descriptors.
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 65536));
  ::setrlimit(RLIMIT_NOFILE, &files);
  // If the caller ignores it, children leave no exit status.
  std::signal(SIGCHLD, SIG_DFL);
}

std::string overview(std::span<const Subcommand> subcommands, std::string_view group) {
  std::string text =
      "ironctl runs untrusted commands in gVisor, with no container engine, daemon or root.\n\n"
      "Usage: ironctl COMMAND [OPTIONS]\n\n";
  for (const Subcommand& subcommand : subcommands) {
    if (!subcommand.summary.empty() && subcommand.name.starts_with(group))
      text += fmt::format("  {:<14}{}\n", subcommand.name, subcommand.summary);
  }
  return text + "\n`ironctl COMMAND --help` lists a command's options, and `man ironctl` says more.\n";
}

// Takes away "--" and all after it, which CLI11 would go on interpreting: it reads "[a,b]" as a list.
Words split_off_rest(const Subcommand& subcommand, Words& words) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--" || (subcommand.rest_follows_operand && !word->starts_with('-'))) {
      Words rest(word + 1, words.end());
      words.erase(*word == "--" ? word : word + 1, words.end());
      return rest;
    }
    const auto takes_next = [&](const Option& option) {
      return option.name == *word && !option.value_name.empty();
    };
    if (word + 1 != words.end() &&
        std::any_of(subcommand.options.begin(), subcommand.options.end(), takes_next))
      ++word;
  }
  return {};
}

void declare(CLI::App& app, const Option& option) {
  const bool operand = !option.name.starts_with('-');
  if (!operand && option.value_name.empty()) {
    app.add_flag(option.name)->description(option.help)->disable_flag_override();
    return;
  }
  CLI::Option* declared = app.add_option(option.name)
                              ->description(option.help)
                              ->type_name(option.value_name)
                              ->required(option.required);
  // Repeats are refused by the caller, in better words.
  declared->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (operand && option.repeatable) declared->expected(1, -1)->allow_extra_args();
}

// Nothing if it was the help that was asked for.
std::optional<Arguments> parse(const Subcommand& subcommand, Words words) {
  if (subcommand.passes_on) return Arguments{.rest = words};
  Arguments arguments;
  if (subcommand.takes_rest) arguments.rest = split_off_rest(subcommand, words);
  CLI::App app(subcommand.summary, "ironctl " + subcommand.name);
  app.allow_extras();
  Words names;
  for (const Option& option : subcommand.options) {
    declare(app, option);
    names.push_back(option.name);
  }
  const std::string see_help = fmt::format("See `ironctl {} --help`", subcommand.name);
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw Error(fmt::format("{}. {}", error.what(), see_help));
  }
  for (const std::string& extra : app.remaining()) {
    if (extra == "--") continue;
    if (extra.starts_with('-'))
      throw Error(fmt::format("unknown option {}.{} {}", quote(extra), suggestion(extra, names), see_help));
    throw Error(fmt::format("unexpected {}. {}", quote(extra),
                            subcommand.takes_rest ? "Put the command after --, or in -c" : see_help));
  }
  for (const Option& option : subcommand.options) {
    const Words& values = app.get_option(option.name)->results();
    if (values.empty()) continue;
    if (!option.repeatable && std::count(values.begin(), values.end(), values[0]) != std::ssize(values)) {
      throw Error(fmt::format("{} is given more than once, with different values. Keep one", option.name));
    }
    arguments.given[option.name] = values;
  }
  return arguments;
}

int dispatch(std::span<const Subcommand> subcommands, const Words& words) {
  if (const auto answered = answer_completion(subcommands, words)) return *answered;
  Words names;
  for (const Subcommand& subcommand : subcommands) {
    const Words name = split(subcommand.name, ' ');
    if (words.size() >= name.size() && std::equal(name.begin(), name.end(), words.begin())) {
      const auto run = [&] {
        const auto arguments = parse(subcommand, {words.begin() + std::ssize(name), words.end()});
        return arguments ? subcommand.run(*arguments) : 0;
      };
      return run_main(run, subcommand.failure_code);
    }
    if (!subcommand.summary.empty()) names.push_back(subcommand.name);
  }
  const auto in_group = [&](const std::string& name) { return name.starts_with(words[0] + " "); };
  const size_t depth = !words.empty() && std::any_of(names.begin(), names.end(), in_group) ? 1 : 0;
  const std::string group = depth == 0 ? "" : words[0] + " ";
  if (words.size() == depth) {
    print_to_stderr(overview(subcommands, group));
    return kExitFailure;
  }
  if (words[depth] == "--help" || words[depth] == "-h" || words[depth] == "help") {
    print(overview(subcommands, group));
    return 0;
  }
  throw Error(fmt::format("unknown command {}.{} See `ironctl --help`", quote(group + words[depth]),
                          suggestion(group + words[depth], names)));
}

}  // namespace

std::optional<std::string> Arguments::value(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  return given.at(name).back();
}

std::vector<std::string> Arguments::values(const std::string& name) const {
  return has(name) ? given.at(name) : Words();
}

uint64_t Arguments::integer(const std::string& name, uint64_t fallback, uint64_t least, uint64_t most) const {
  try {
    return has(name) ? parse_integer(given.at(name).back(), least, most) : fallback;
  } catch (const Error& error) {
    throw error.within(name);
  }
}

int run_command_line(std::span<const Subcommand> subcommands, const Words& words) {
  return run_main([&] { return dispatch(subcommands, words); });
}

int run_main(const std::function<int()>& body, int failure_code) {
  try {
    set_up_process();
    // Now, so that a mistyped level is reported and not just ignored.
    std::ignore = log_level();
    return body();
  } catch (const std::exception& error) {
    remark(error.what());
    return failure_code;
  }
}

}  // namespace ironctl::cli
