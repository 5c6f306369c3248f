#include <fmt/core.h>
#include <fnmatch.h>

#include <cctype>

#include "base/dockerfile.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr size_t kMaxSubstitutionDepth = 32;
constexpr size_t kMaxExpandedWord = size_t{1} << 20;
// Each length of the value is tried against the pattern.
constexpr size_t kMaxTrimmedValue = 4096;

std::string without_match(const std::string& value, const std::string& pattern, bool at_start, bool longest) {
  if (value.size() > kMaxTrimmedValue || pattern.size() > kMaxTrimmedValue)
    throw Error(fmt::format("# and % take at most {} bytes", kMaxTrimmedValue));
  for (size_t step = 0; step <= value.size(); ++step) {
    const size_t length = longest ? value.size() - step : step;
    const std::string part = value.substr(at_start ? 0 : value.size() - length, length);
    if (::fnmatch(pattern.c_str(), part.c_str(), 0) == 0)
      return value.substr(at_start ? length : 0, value.size() - length);
  }
  return value;
}

class WordExpander {
 public:
  WordExpander(std::string_view word, char escape, const VariableLookup& lookup)
      : rest_(word), escape_(escape), lookup_(lookup) {}

  // Up to and past `end`, or for 0 to the end of the word.
  std::string until(char end, size_t depth) {
    if (depth > kMaxSubstitutionDepth)
      throw Error(fmt::format("variables nest deeper than the limit of {}", kMaxSubstitutionDepth));
    std::string out;
    while (!rest_.empty()) {
      const char c = take();
      if (c == end) return out;
      if (c == '$' && end != '\'') {
        out += variable(depth);
      } else if (c == escape_ && end != '\'' && !rest_.empty()) {
        if (end == '"' && rest_[0] != '"' && rest_[0] != '$' && rest_[0] != escape_) out += c;
        out += take();
      } else if ((c == '"' || c == '\'') && end != '"' && end != '\'') {
        out += until(c, depth + 1);
      } else {
        out += c;
      }
      if (out.size() > kMaxExpandedWord)
        throw Error(fmt::format("a word expands to more than the limit of {} bytes", kMaxExpandedWord));
    }
    if (end != '\0') throw Error(fmt::format("a closing {} is missing", end));
    return out;
  }

 private:
  char take() {
    const char c = rest_[0];
    rest_.remove_prefix(1);
    return c;
  }

  bool skip(char c) { return rest_.starts_with(c) && take() == c; }

  std::string variable(size_t depth) {
    const bool braced = skip('{');
    std::string name;
    while (!rest_.empty() && (std::isalnum(static_cast<unsigned char>(rest_[0])) != 0 || rest_[0] == '_'))
      name += take();
    if (name.empty() && !braced) return "$";
    if (name.empty() || (braced && rest_.empty())) throw Error("${ needs a name and a closing }");
    const std::optional<std::string> found = lookup_(name);
    std::string value = found.value_or("");
    if (!braced || skip('}')) return value;

    const bool colon = skip(':');
    const char operation = rest_.empty() ? '}' : take();
    const bool trims = !colon && (operation == '#' || operation == '%');
    const bool longest = trims && skip(operation);
    std::string operand = until('}', depth + 1);
    const bool usable = found && !(colon && value.empty());
    if (value.find('\0') != std::string::npos) return value;
    if (trims)
      return operand.find('\0') != std::string::npos
                 ? operand
                 : without_match(value, operand, operation == '#', longest);
    if (operation == '-') return usable ? value : operand;
    if (operation == '+') return usable ? operand : "";
    if (operation != '?')
      throw Error(fmt::format("the operator {} on {} is not supported", quote({&operation, 1}), name));
    if (!usable) throw Error(fmt::format("{} has no value: {}", name, quote(operand)));
    return value;
  }

  std::string_view rest_;
  char escape_;
  const VariableLookup& lookup_;
};

}  // namespace

std::vector<std::string> Dockerfile::words(std::string_view text) const {
  std::vector<std::string> found(1);
  char open_quote = '\0';
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (open_quote == '\0' && (c == ' ' || c == '\t')) {
      if (!found.back().empty()) found.emplace_back();
      continue;
    }
    found.back() += c;
    if (c == escape && open_quote != '\'' && i + 1 < text.size()) {
      found.back() += text[++i];
    } else if (c == open_quote) {
      open_quote = '\0';
    } else if (open_quote == '\0' && (c == '"' || c == '\'')) {
      open_quote = c;
    }
  }
  if (found.back().empty()) found.pop_back();
  return found;
}

std::vector<DockerfileAssignment> Dockerfile::assignments(const Instruction& instruction) const {
  const std::vector<std::string> each = words(instruction.text);
  const bool needs_values = instruction.keyword != "ARG";
  if (needs_values && each.size() > 1 && !contains(each[0], "="))
    return {{each[0], std::string(trim(std::string_view(instruction.text).substr(each[0].size())))}};
  std::vector<DockerfileAssignment> found;
  for (const std::string& word : each) {
    const size_t sign = word.find('=');
    // The word is left out, as it may be part of a secret.
    if (sign == 0 || (sign == std::string::npos && needs_values))
      throw Error(fmt::format("{} takes NAME=VALUE. Put a value with spaces in quotes", instruction.keyword));
    found.push_back({word.substr(0, sign),
                     sign == std::string::npos ? std::nullopt : std::optional(word.substr(sign + 1))});
  }
  return found;
}

std::string Dockerfile::expand(std::string_view word, const VariableLookup& lookup) const {
  return WordExpander(word, escape, lookup).until('\0', 0);
}

}  // namespace ironctl
