#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The syntax of a Dockerfile. What an instruction means is left to whoever reads it.
namespace ironctl {

constexpr size_t kMaxDockerfileBytes = size_t{4} << 20;

struct HereDocument {
  std::string delimiter;
  std::string content;  // each line with its newline, and after <<- without its leading tabs
  bool expands = true;  // false if the delimiter was in quotes
};

struct Instruction {
  std::string keyword;             // in capitals
  std::vector<std::string> flags;  // the leading ones, such as "--from=build"
  std::string text;                // the rest as written, with continued lines joined and comments dropped
  std::optional<std::vector<std::string>> array;  // if that is a JSON array of strings
  std::vector<HereDocument> here_documents;
  size_t line = 0;

  // The value of the last --NAME=VALUE.
  [[nodiscard]] std::optional<std::string> flag(std::string_view name) const;
};

struct BuildStage {
  Instruction from;
  std::string base;  // as written, so it may hold variables
  std::string name;  // in lower case; empty if it has none
  std::vector<Instruction> steps;
};

// A variable's value, or nothing if it is unset. A value that holds a NUL counts as not known, and every form
// of substitution passes it on unchanged.
using VariableLookup = std::function<std::optional<std::string>(std::string_view name)>;

struct DockerfileAssignment {
  std::string name;
  std::optional<std::string> value;  // as written; an ARG may have none
};

struct Dockerfile {
  char escape = '\\';
  std::vector<Instruction> global_args;  // those before the first FROM
  std::vector<BuildStage> stages;        // at least one

  // Takes a BOM, UTF-16, CRLF and any letter case. Throws with "NAME:LINE: " and the cause.
  static Dockerfile parse(std::string_view bytes, std::string_view name);

  // Split at white space outside quotes. The quotes stay, for expand().
  [[nodiscard]] std::vector<std::string> words(std::string_view text) const;
  // Of an ARG, ENV or LABEL, also in the old form `ENV NAME some words`.
  [[nodiscard]] std::vector<DockerfileAssignment> assignments(const Instruction& instruction) const;
  // Removes quotes and escapes, and substitutes $V and ${V} with the operators - + ? :- :+ :? # ## % %%.
  // Throws on any other, on an open quote or brace, and where ? finds no value.
  [[nodiscard]] std::string expand(std::string_view word, const VariableLookup& lookup) const;
};

}  // namespace ironctl
