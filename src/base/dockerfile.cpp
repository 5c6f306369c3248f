#include "base/dockerfile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace ironctl {
namespace {

constexpr std::string_view kInstructions =
    "ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM HEALTHCHECK LABEL MAINTAINER ONBUILD RUN SHELL STOPSIGNAL "
    "USER VOLUME WORKDIR";

// Removes it, and the white space after it, from the text.
std::string_view take_first_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text = trim(text.substr(word.size()));
  return word;
}

// Whatever is not such an array is a command for the shell.
std::optional<std::vector<std::string>> string_array(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return std::nullopt;
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_array() ||
      !std::all_of(json.begin(), json.end(), [](const Json& item) { return item.is_string(); }))
    return std::nullopt;
  return json.get<std::vector<std::string>>();
}

class DockerfileParser {
 public:
  explicit DockerfileParser(std::string_view text) : rest_(text) {}

  Dockerfile parse() {
    read_directives();
    while (const auto line = next_content()) {
      start_ = line_;
      place(read_instruction(joined(*line)));
    }
    if (file_.stages.empty()) throw Error("there is no FROM, so this is no Dockerfile");
    return std::move(file_);
  }

  [[nodiscard]] size_t line() const { return start_; }

 private:
  std::optional<std::string_view> next_line() {
    if (rest_.empty()) return std::nullopt;
    std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    ++line_;
    if (line.ends_with('\r')) line.remove_suffix(1);
    return line;
  }

  // Blank lines and comments are dropped, inside a continued instruction too.
  std::optional<std::string_view> next_content() {
    while (const auto line = next_line()) {
      if (!trim(*line).empty() && !trim(*line).starts_with('#')) return line;
    }
    return std::nullopt;
  }

  // They end at the first line that is not one.
  void read_directives() {
    while (true) {
      const std::string_view line = trim(rest_.substr(0, rest_.find('\n')));
      const size_t sign = line.find('=');
      if (!line.starts_with('#') || sign == std::string_view::npos) return;
      const std::string key = to_lower(trim(line.substr(1, sign - 1)));
      if (key != "escape" && key != "syntax" && key != "check") return;
      next_line();
      start_ = line_;
      if (key != "escape") continue;
      const std::string_view value = trim(line.substr(sign + 1));
      if (value != "\\" && value != "`")
        throw Error(fmt::format("the escape character is \\ or `, not {}", quote(value)));
      file_.escape = value[0];
    }
  }

  std::string joined(std::string_view first) {
    std::string text;
    for (std::optional line = first; line; line = next_content()) {
      const std::string_view bare = line->substr(0, line->find_last_not_of(" \t") + 1);
      // An escaped escape character continues nothing.
      if (!bare.ends_with(file_.escape) || bare.ends_with(std::string(2, file_.escape)))
        return text.append(*line);
      text += bare.substr(0, bare.size() - 1);
    }
    return text;
  }

  Instruction read_instruction(const std::string& whole) {
    if (whole.find('\0') != std::string::npos) throw Error("it has a NUL byte. Save the file as UTF-8 text");
    std::string_view text = trim(whole);
    Instruction instruction{.keyword = std::string(take_first_word(text)), .line = start_};
    std::string& keyword = instruction.keyword;
    for (char& c : keyword) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (!contains(fmt::format(" {} ", kInstructions), " " + keyword + " "))
      throw Error(fmt::format("{} is no instruction.{}", quote(keyword),
                              suggestion(keyword, split(kInstructions, ' '))));
    for (std::string& word : text.starts_with("--") ? file_.words(text) : std::vector<std::string>()) {
      if (!word.starts_with("--")) break;
      text = trim(text.substr(word.size()));
      instruction.flags.push_back(std::move(word));
    }
    if (text.empty()) throw Error(fmt::format("{} needs an argument", keyword));
    instruction.text = text;
    instruction.array = string_array(text);
    if (!instruction.array && contains(text, "<<") &&
        contains(" RUN COPY ADD ONBUILD ", " " + keyword + " ")) {
      for (const std::string& word : file_.words(text)) read_here_document(word, instruction);
    }
    return instruction;
  }

  void read_here_document(std::string_view word, Instruction& instruction) {
    // After the number of a descriptor.
    word.remove_prefix(std::min(word.find_first_not_of("0123456789"), word.size()));
    if (!word.starts_with("<<")) return;
    const bool indented = word.starts_with("<<-");
    word.remove_prefix(indented ? 3 : 2);
    if (word.empty() || contains(word, "<")) return;
    HereDocument document{std::string(word)};
    document.expands = std::erase_if(document.delimiter, [](char c) { return c == '"' || c == '\''; }) == 0;
    while (auto line = next_line()) {
      if (indented) line->remove_prefix(std::min(line->find_first_not_of('\t'), line->size()));
      if (*line == document.delimiter) return instruction.here_documents.push_back(std::move(document));
      document.content.append(*line).append("\n");
    }
    throw Error(fmt::format("no line {} ends the here-document", quote(document.delimiter)));
  }

  void place(Instruction instruction) {
    if (instruction.keyword == "FROM") {
      const std::vector<std::string> words = file_.words(instruction.text);
      if (words.size() != 1 && (words.size() != 3 || to_lower(words[1]) != "as"))
        throw Error("write FROM IMAGE, or FROM IMAGE AS NAME");
      file_.stages.push_back({std::move(instruction), words[0], words.size() == 3 ? to_lower(words[2]) : ""});
    } else if (!file_.stages.empty()) {
      file_.stages.back().steps.push_back(std::move(instruction));
    } else if (instruction.keyword == "ARG") {
      file_.global_args.push_back(std::move(instruction));
    } else {
      throw Error(fmt::format("{} comes before the first FROM, where only ARG may", instruction.keyword));
    }
  }

  std::string_view rest_;
  size_t line_ = 0;
  size_t start_ = 1;
  Dockerfile file_;
};

}  // namespace

std::optional<std::string> Instruction::flag(std::string_view name) const {
  const std::string start = fmt::format("--{}=", name);
  const auto found = std::find_if(flags.rbegin(), flags.rend(),
                                  [&](const std::string& each) { return each.starts_with(start); });
  return found == flags.rend() ? std::nullopt : std::optional(found->substr(start.size()));
}

Dockerfile Dockerfile::parse(std::string_view bytes, std::string_view name) {
  if (bytes.size() > kMaxDockerfileBytes)
    throw Error(fmt::format("{} is larger than the limit of {} bytes", name, kMaxDockerfileBytes));
  const std::string text = decode_text_file(bytes);
  DockerfileParser parser(text);
  try {
    return parser.parse();
  } catch (const Error& error) {
    throw error.within(fmt::format("{}:{}", name, parser.line()));
  }
}

}  // namespace ironctl
