#include "checkpoint/line_diff.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <vector>

namespace ironctl {
namespace {

using Lines = std::span<const std::string_view>;

constexpr int kMostEdits = 2000;
constexpr size_t kContext = 3;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (; !text.empty(); text.remove_prefix(lines.back().size()))
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
  return lines;
}

// Myers' algorithm. The script has a letter for each line: ' ' keeps it, '-' removes it, '+' adds it.
std::string shortest_script(Lines a, Lines b) {
  const int n = static_cast<int>(a.size());
  const int m = static_cast<int>(b.size());
  // furthest[d][i] is how far into `a` d edits get, on the diagonal 2i - d.
  std::vector<std::vector<int>> furthest;
  const auto by_adding = [&](int d, int i) {
    return i == 0 || (i < d && furthest[d - 1][i - 1] < furthest[d - 1][i]);
  };
  const auto start_of = [&](int d, int i) {
    return d == 0 ? 0 : by_adding(d, i) ? furthest[d - 1][i] : furthest[d - 1][i - 1] + 1;
  };
  for (int d = 0; d <= kMostEdits && n > 0 && m > 0; ++d) {
    furthest.emplace_back(d + 1);
    for (int i = 0; i <= d; ++i) {
      int x = start_of(d, i);
      while (x < n && x - (2 * i - d) < m && a[x] == b[x - (2 * i - d)]) ++x;
      furthest[d][i] = x;
      if (x != n || x - (2 * i - d) != m) continue;
      std::string script;
      for (; d >= 0; --d) {
        script.append(furthest[d][i] - start_of(d, i), ' ');
        if (d > 0) script += by_adding(d, i) ? '+' : '-';
        if (d > 0 && !by_adding(d, i)) --i;
      }
      return {script.rbegin(), script.rend()};
    }
  }
  return std::string(a.size(), '-') + std::string(b.size(), '+');
}

std::string edit_script(Lines a, Lines b) {
  const size_t head = std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
  a = a.subspan(head);
  b = b.subspan(head);
  const size_t tail = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  return std::string(head, ' ') + shortest_script(a.first(a.size() - tail), b.first(b.size() - tail)) +
         std::string(tail, ' ');
}

// The lines from `start` up to `end` of the old text become `lines`.
struct LineEdit {
  size_t start;
  size_t end;
  Lines lines;

  [[nodiscard]] bool is_one_for_one() const { return end - start == 1 && lines.size() == 1; }
  bool operator==(const LineEdit& other) const {
    return start == other.start && end == other.end && std::ranges::equal(lines, other.lines);
  }
};

std::vector<LineEdit> edits_between(Lines a, Lines b) {
  const std::string script = edit_script(a, b);
  std::vector<LineEdit> edits;
  for (size_t at = 0, in_a = 0, in_b = 0; at < script.size(); ++at, ++in_a, ++in_b) {
    const size_t first_a = in_a;
    const size_t first_b = in_b;
    for (; at < script.size() && script[at] != ' '; ++at) script[at] == '-' ? ++in_a : ++in_b;
    if (in_a - first_a != in_b - first_b) {
      edits.push_back({first_a, in_a, b.subspan(first_b, in_b - first_b)});
      continue;
    }
    // Line by line, so that a merge whose result is merged again finds the same edits.
    for (size_t i = 0; i < in_a - first_a; ++i)
      edits.push_back({first_a + i, first_a + i + 1, b.subspan(first_b + i, 1)});
  }
  return edits;
}

// `first` does not start after `second`. Lines that are added next to a rewritten block may be in it too.
bool collide(const LineEdit& first, const LineEdit& second) {
  if (first.end != second.start) return first.end > second.start;
  return (first.start == first.end && !second.is_one_for_one()) ||
         (second.start == second.end && !first.is_one_for_one());
}

}  // namespace

std::optional<std::string> merge_lines(std::string_view base, std::string_view ours,
                                       std::string_view theirs) {
  const std::vector<std::string_view> old_lines = lines_of(base);
  const std::vector<std::string_view> our_lines = lines_of(ours);
  const std::vector<std::string_view> their_lines = lines_of(theirs);
  std::vector<LineEdit> edits;
  const auto range_of = [](const LineEdit& edit) { return std::pair(edit.start, edit.end); };
  std::ranges::merge(edits_between(old_lines, our_lines), edits_between(old_lines, their_lines),
                     std::back_inserter(edits), {}, range_of, range_of);
  edits.erase(std::unique(edits.begin(), edits.end()), edits.end());
  std::vector<std::string_view> lines;
  size_t done = 0;
  for (size_t i = 0; i < edits.size(); ++i) {
    if (i > 0 && collide(edits[i - 1], edits[i])) return std::nullopt;
    lines.insert(lines.end(), old_lines.begin() + done, old_lines.begin() + edits[i].start);
    lines.insert(lines.end(), edits[i].lines.begin(), edits[i].lines.end());
    done = edits[i].end;
  }
  lines.insert(lines.end(), old_lines.begin() + done, old_lines.end());
  std::string merged;
  for (const std::string_view line : lines) {
    // One side has ended the text there.
    if (!merged.empty() && !merged.ends_with('\n')) return std::nullopt;
    merged += line;
  }
  return merged;
}

Hunks diff_lines(std::string_view before, std::string_view after) {
  const std::vector<std::string_view> a = lines_of(before);
  const std::vector<std::string_view> b = lines_of(after);
  const std::string script = edit_script(a, b);
  Hunks hunks;
  size_t in_a = 0;
  size_t in_b = 0;
  for (size_t at = 0, edit = 0; (edit = script.find_first_not_of(' ', at)) != std::string::npos;) {
    const size_t skipped = std::max(edit - at, kContext) - kContext;
    const size_t gap = script.find(std::string(2 * kContext + 1, ' '), edit);
    const size_t end = std::min(
        (gap == std::string::npos ? script.find_last_not_of(' ') + 1 : gap) + kContext, script.size());
    const size_t first_a = in_a += skipped;
    const size_t first_b = in_b += skipped;
    std::string body;
    for (at += skipped; at < end; ++at) {
      const std::string_view line = script[at] == '+' ? b[in_b] : a[in_a];
      body.append(1, script[at])
          .append(line)
          .append(line.ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
      script[at] == '+' ? ++hunks.added : ++in_a;
      script[at] == '-' ? ++hunks.removed : ++in_b;
    }
    const auto range = [](size_t first, size_t last) {
      return fmt::format("{},{}", last > first ? first + 1 : first, last - first);
    };
    hunks.text += fmt::format("@@ -{} +{} @@\n{}", range(first_a, in_a), range(first_b, in_b), body);
  }
  return hunks;
}

}  // namespace ironctl
