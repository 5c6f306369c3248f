#include "clients/syntax/removal.hpp"

#include <map>

#include "base/text.hpp"

namespace ironctl::clients {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

size_t after_line(std::string_view text, size_t at) {
  return std::min(text.find('\n', at), text.size() - 1) + 1;
}

std::vector<Edit> ways_out_of_brackets(std::string_view text, const Node& parent, const Node& item) {
  size_t before = parent.begin + 1;
  for (const Node& other : parent.items)
    before = other.end <= item.begin ? std::max(before, other.end) : before;
  // TOML's reader does not say where a key is.
  const size_t start = item.key_begin != 0 ? item.key_begin : text.find_first_not_of(" \t\r\n,", before);
  const size_t next = text.find_first_not_of(kBlanks, item.end);
  const size_t end = text[next] == ',' ? next + 1 : item.end;
  if (parent.items.size() == 1 && trim(text.substr(before, start - before)).empty() &&
      trim(text.substr(end, parent.end - 1 - end)).empty())
    return only({before, parent.end - 1, ""});

  // With the blanks before it, unless those end a comment's line.
  const size_t gap = text.find_last_not_of(kBlanks, start - 1) + 1;
  Edit edit{{gap, end, ""}};
  if (const size_t comma = text.find(',', before); end == item.end && comma < start)
    edit.insert(edit.begin(), {comma, comma + 1, ""});
  Edit narrow = edit;
  narrow.back().begin = start;
  return {edit, narrow};
}

void collect_lines(std::string_view text, const Node& node, std::map<size_t, size_t>& lines) {
  if (node.end != 0) {
    size_t& end = lines[start_of_line(text, node.key_begin != 0 ? node.key_begin : node.begin)];
    end = std::max(end, after_line(text, node.end - 1));
  }
  for (const Node& item : node.items) collect_lines(text, item, lines);
}

}  // namespace

std::vector<Edit> ways_to_remove(std::string_view text, const Node& parent, const Node& item) {
  if (parent.bracketed) return ways_out_of_brackets(text, parent, item);
  // The tables of one TOML entry need not be next to each other.
  std::map<size_t, size_t> lines;
  collect_lines(text, item, lines);
  Edit edit;
  for (const auto& [first, end] : lines) {
    size_t begin = first;
    // The empty line that sets a table apart.
    for (const std::string_view gap : {"\n\n", "\n\r\n"}) {
      if (text.substr(begin).starts_with('[') && text.substr(0, begin).ends_with(gap))
        begin -= gap.size() - 1;
    }
    if (!edit.empty() && begin <= edit.back().end) {
      edit.back().end = std::max(edit.back().end, end);
    } else {
      edit.push_back({begin, end, ""});
    }
  }
  return {edit};
}

}  // namespace ironctl::clients
