#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ironctl::cli {

struct Option {
  std::string name;        // "--json", "-c", or "NAME" for an operand
  std::string value_name;  // empty for a switch
  std::string help;
  bool repeatable = false;
  bool required = false;
};

struct Arguments {
  // By option name. A switch has the value "true".
  std::map<std::string, std::vector<std::string>> given;
  // What follows "--".
  std::vector<std::string> rest;

  [[nodiscard]] bool has(const std::string& name) const { return given.contains(name); }
  [[nodiscard]] std::optional<std::string> value(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> values(const std::string& name) const;
  [[nodiscard]] uint64_t integer(const std::string& name, uint64_t fallback, uint64_t least,
                                 uint64_t most) const;
};

struct Subcommand {
  std::string name;     // one word or two
  std::string summary;  // empty to keep it out of the help
  std::vector<Option> options;
  int (*run)(const Arguments&);
  bool takes_rest = false;
  // Nothing is parsed: all its words become `rest`, for another program to read.
  bool passes_on = false;
  // The exit code when it fails or is misused.
  int failure_code = 125;
  // All after its first operand becomes `rest` too.
  bool rest_follows_operand = false;
};

// Sets the process up and runs `body`. Every failure ends here, as a line on stderr and code 125.
int run_main(const std::function<int()>& body, int failure_code = 125);

// Does that for the subcommand that the words name.
int run_command_line(std::span<const Subcommand> subcommands, const std::vector<std::string>& words);

}  // namespace ironctl::cli
