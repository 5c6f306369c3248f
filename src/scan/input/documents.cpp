#include "scan/input/documents.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/text.hpp"
#include "scan/input/tree_builder.hpp"

namespace ironctl::scan {

std::string read_input(const std::string& path) {
  return path == "-" ? read_to_end(STDIN_FILENO, "stdin", kMaxInputBytes) : read_file(path, kMaxInputBytes);
}

std::string read_regular_file(const std::string& path) {
  const Fd file = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!S_ISREG(status_of(file).st_mode)) throw Error(fmt::format("{} is not a regular file", path));
  return read_to_end(file.get(), path, kMaxInputBytes);
}

std::string input_name(const std::string& path) {
  return path == "-" ? "stdin" : path;
}

void read_documents(std::string_view bytes, const std::string& name, const DocumentSink& sink) {
  std::string text;
  try {
    text = decode_text_file(bytes);
  } catch (const Error& error) {
    throw error.within(name);
  }
  // libyaml reads most JSON, but not its surrogate pairs.
  const bool like_json = !trim(text).empty() && contains("{[/", trim(text).substr(0, 1));
  if (const NodePtr json = like_json ? try_read_json(text, name) : nullptr) {
    sink(json);
  } else {
    read_yaml(text, name, sink);
  }
}

}  // namespace ironctl::scan
