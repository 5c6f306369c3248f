#include "cli/completion.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "cli/output.hpp"

namespace ironctl::cli {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kRequest = "--complete";

bool begins_with(std::span<const std::string> words, std::span<const std::string> start) {
  return words.size() >= start.size() && std::equal(start.begin(), start.end(), words.begin());
}

bool is_operand(const Option& option) {
  return !option.name.starts_with('-');
}

std::string next_names(std::span<const Subcommand> subcommands, const Words& typed) {
  std::map<std::string, std::string> names;
  for (const Subcommand& subcommand : subcommands) {
    const Words name = split(subcommand.name, ' ');
    if (subcommand.summary.empty() || name.size() <= typed.size() || !begins_with(name, typed)) continue;
    std::string& help = names[name[typed.size()]];
    help += name.size() == typed.size() + 1 ? subcommand.summary : (help.empty() ? "" : ", ") + name.back();
  }
  std::string lines;
  for (const auto& [name, help] : names) lines.append(name).append("\t").append(help).append("\n");
  return lines;
}

std::string flags_of(const Subcommand& subcommand) {
  std::string lines = "--help\tList the options\n";
  for (const Option& option : subcommand.options) {
    if (!is_operand(option)) lines += option.name + "\t" + option.help + "\n";
  }
  return lines;
}

// The words that a text begins by listing, as in "ro|rw" or "default, agent, or one of yours".
std::string choices_in(std::string_view text, char separator) {
  Words choices;
  for (const std::string& item : split(text, separator)) {
    if (contains(trim(item), " ") || item != to_lower(item)) break;
    choices.emplace_back(trim(item));
  }
  return choices.size() < 2 ? "" : join(choices, "\t\n") + "\t\n";
}

// The help says what a value may be.
std::string values_of(const Option& option) {
  const std::string& kind = option.value_name.empty() ? option.name : option.value_name;
  if (kind == "DIR") return ":directories\n";
  if (kind == "FILE" || kind == "PATH" || kind == "SOURCE" || kind == "DESTINATION" ||
      kind.starts_with("SRC"))
    return ":files\n";
  return contains(kind, "|") ? choices_in(kind, '|') : choices_in(option.help, ',');
}

const Option* flag_with_value(const Subcommand& subcommand, std::string_view name) {
  for (const Option& option : subcommand.options) {
    if (option.name == name && !is_operand(option) && !option.value_name.empty()) return &option;
  }
  return nullptr;
}

std::string next_arguments(const Subcommand& subcommand, std::span<const std::string> typed,
                           const std::string& current) {
  const Option* waiting = nullptr;
  size_t operands = 0;
  for (const std::string& word : typed) {
    if (waiting != nullptr) {
      waiting = nullptr;
    } else if (word == "--" && subcommand.takes_rest) {
      return ":files\n";
    } else if (word.starts_with('-') && word != "-") {
      waiting = flag_with_value(subcommand, word);
    } else {
      ++operands;
    }
  }
  if (waiting != nullptr) return values_of(*waiting);
  if (current.starts_with('-')) {
    if (!contains(current, "=")) return flags_of(subcommand);
    const Option* option = flag_with_value(subcommand, current.substr(0, current.find('=')));
    return option == nullptr ? "" : values_of(*option);
  }
  for (const Option& option : subcommand.options) {
    if (is_operand(option) && (option.repeatable || operands-- == 0)) return values_of(option);
  }
  return flags_of(subcommand);
}

}  // namespace

std::optional<int> answer_completion(std::span<const Subcommand> subcommands, Words words) {
  // It comes first, or after the name under which ironctl passed it on to a helper.
  const auto request = std::find(words.begin(), words.end(), kRequest);
  const auto leads_to_request = [&](const Subcommand& subcommand) {
    return begins_with(split(subcommand.name, ' '), {words.begin(), request});
  };
  if (words.end() - request < 2 || std::none_of(subcommands.begin(), subcommands.end(), leads_to_request))
    return std::nullopt;
  words.erase(request);
  const std::string current = words.back();
  words.pop_back();

  for (const Subcommand& subcommand : subcommands) {
    const Words name = split(subcommand.name, ' ');
    if (!begins_with(words, name)) continue;
    Words typed(words.begin() + std::ssize(name), words.end());
    if (subcommand.passes_on) {
      typed.insert(typed.begin(), kRequest);
      typed.push_back(current);
      return subcommand.run({.rest = typed});
    }
    print(next_arguments(subcommand, typed, current));
    return 0;
  }
  print(next_names(subcommands, words));
  return 0;
}

}  // namespace ironctl::cli
