#include "copy/patch.hpp"

#include <fmt/core.h>
#include <sha1.h>
#include <zlib.h>

#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "checkpoint/line_diff.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kMaxPatched = 128 * kMiB;
// Lines cost memory of their own, so a larger text is written as a binary file is.
constexpr uint64_t kMaxText = 16 * kMiB;

struct Side {
  TreeEntry entry;
  std::string content;

  [[nodiscard]] bool present() const { return entry.is_leaf(); }
  [[nodiscard]] std::string_view mode() const {
    return !present()                          ? ""
           : entry.kind == EntryKind::kSymlink ? "120000"
           : entry.is_program()                ? "100755"
                                               : "100644";
  }
  [[nodiscard]] bool binary() const {
    return content.size() > kMaxText || content.find('\0') != std::string::npos;
  }
};

// What the store lacks is read from `place`. Nothing if it is not there any more.
std::optional<Side> read_side(CheckpointStore& store, const TreeEntry& entry, const TreePlace& place,
                              const RelPath& path) {
  if (!entry.is_leaf()) return Side();
  if (entry.is_kept()) return Side{entry, store.read(entry)};
  std::optional<std::string> content =
      read_plain_file(place.open_directory(path.parent()).get(), name_of(path), entry.size);
  if (!content || cut_into_chunks(store.seed(), *content).id != entry.id) return std::nullopt;
  return Side{entry, std::move(*content)};
}

std::string quoted_path(const std::string& path) {
  std::string escaped;
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    escaped += byte <= ' ' || byte >= 0x7f || letter == '"' || letter == '\\' ? fmt::format("\\{:03o}", byte)
                                                                              : std::string(1, letter);
  }
  return escaped == path ? path : '"' + escaped + '"';
}

std::string blob_id(const Side& side) {
  std::string id(40, '0');
  if (!side.present()) return id;
  const std::string object = fmt::format("blob {}{}", side.content.size(), '\0') + side.content;
  std::array<char, SHA1_DIGEST_STRING_LENGTH> hex{};
  return SHA1Data(reinterpret_cast<const uint8_t*>(object.data()), object.size(), hex.data());
}

// Deflated, and in git's base 85: a letter for the length of each line of up to 52 bytes.
std::string binary_literal(const std::string& content) {
  constexpr std::string_view kDigits =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
  uLongf size = ::compressBound(content.size());
  std::vector<Bytef> packed(size);
  if (::compress2(packed.data(), &size, reinterpret_cast<const Bytef*>(content.data()), content.size(), 1) !=
      Z_OK)
    throw Error("zlib cannot compress");
  std::string text = fmt::format("literal {}\n", content.size());
  for (size_t line = 0; line < size; line += 52) {
    const size_t length = std::min<size_t>(52, size - line);
    text += kDigits[9 + length];
    for (size_t group = line; group < line + length; group += 4) {
      uint32_t value = 0;
      for (size_t at = group; at < group + 4; ++at) value = value << 8 | (at < size ? packed[at] : 0);
      for (uint32_t weight = 85 * 85 * 85 * 85; weight > 0; weight /= 85)
        text += kDigits[value / weight % 85];
    }
    text += '\n';
  }
  return text + "\n";
}

void append_section(const RelPath& path, const Side& before, const Side& after, FilePatch& patch) {
  const std::string a = quoted_path("a/" + path.str());
  const std::string b = quoted_path("b/" + path.str());
  patch.text += fmt::format("diff --git {} {}\n", a, b);
  if (!before.present()) {
    patch.text += fmt::format("new file mode {}\n", after.mode());
  } else if (!after.present()) {
    patch.text += fmt::format("deleted file mode {}\n", before.mode());
  } else if (before.mode() != after.mode()) {
    patch.text += fmt::format("old mode {}\nnew mode {}\n", before.mode(), after.mode());
  }
  if (before.present() && after.present() && before.content == after.content) return;
  patch.text += fmt::format("index {}..{}{}\n", blob_id(before), blob_id(after),
                            before.mode() == after.mode() ? fmt::format(" {}", after.mode()) : "");
  if (before.binary() || after.binary()) {
    patch.binary = true;
    patch.text += "GIT binary patch\n" + binary_literal(after.content);
  } else if (const Hunks hunks = diff_lines(before.content, after.content); !hunks.text.empty()) {
    patch.text += fmt::format("--- {}\n+++ {}\n{}", before.present() ? a : "/dev/null",
                              after.present() ? b : "/dev/null", hunks.text);
    patch.added += hunks.added;
    patch.removed += hunks.removed;
  }
}

}  // namespace

FilePatch make_patch(PrivateCopy& copy, const TreeChange& change) {
  if (is_in_git_dir(change.path.str()))
    return {.remark = "left out of the patch, as git takes no path in .git"};
  for (const TreeEntry* side : {&change.before, &change.after}) {
    if (side->is_leaf() && side->size > kMaxPatched)
      return {.remark = "left out of the patch, as it is larger than 128 MiB"};
  }
  const std::string& workspace = copy.paths().workspace;
  const auto before = read_side(copy.store(), change.before, {workspace, workspace}, change.path);
  const auto after = read_side(copy.store(), change.after, copy.paths().place(), change.path);
  if (!before)
    return {.remark =
                "left out of the patch, as it has changed on the host too and its old content is not kept"};
  if (!after) return {.remark = "left out of the patch, as it has just changed again"};
  FilePatch patch;
  if (before->present() && after->present() && before->entry.kind != after->entry.kind) {
    append_section(change.path, *before, {}, patch);
    append_section(change.path, {}, *after, patch);
  } else {
    append_section(change.path, *before, *after, patch);
  }
  return patch;
}

std::string summary_line(const TreeChange& change, const FilePatch& patch) {
  return fmt::format("{:<8} {} {}{}\n", change.status(), printable(change.path.str()),
                     patch.binary ? "(binary)" : fmt::format("+{} -{}", patch.added, patch.removed),
                     patch.remark.empty() ? "" : " (" + patch.remark + ")");
}

}  // namespace ironctl
