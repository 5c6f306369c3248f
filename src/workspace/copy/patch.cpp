#include "workspace/copy/patch.hpp"

#include <fmt/core.h>
#include <sha1.h>
#include <zlib.h>

#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "workspace/copy/line_diff.hpp"
#include "workspace/copy/tree_access.hpp"

namespace ironctl {
namespace {

constexpr uint64_t kMaxPatched = 128 * kMiB;
// Lines cost memory of their own, so a larger text is written as a binary file is.
constexpr uint64_t kMaxText = 16 * kMiB;

struct Side {
  Version version;
  std::string content;

  [[nodiscard]] bool present() const {
    return version.kind != Version::kAbsent && version.kind != Version::kOther;
  }
  [[nodiscard]] const char* mode() const {
    return version.kind == Version::kSymlink   ? "120000"
           : version.kind == Version::kProgram ? "100755"
                                               : "100644";
  }
  [[nodiscard]] bool binary() const {
    return content.size() > kMaxText || content.find('\0') != std::string::npos;
  }
};

Side read_side(const std::string& root, const RelPath& path) {
  const Place place = locate(open_dir(root), path);
  Side side;
  if (!place.parent) return side;
  side.version = read_version(place.parent.get(), place.name, [&](std::string_view bytes) {
    if (side.content.append(bytes).size() > kMaxPatched) throw Error("it is larger than 128 MiB", EFBIG);
  });
  return side;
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
  } else if (before.version.kind != after.version.kind) {
    patch.text += fmt::format("old mode {}\nnew mode {}\n", before.mode(), after.mode());
  }
  if (before.present() && after.present() && before.content == after.content) return;
  patch.text +=
      fmt::format("index {}..{}{}\n", blob_id(before), blob_id(after),
                  before.version.kind == after.version.kind ? fmt::format(" {}", after.mode()) : "");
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

FilePatch make_patch(const WorkspaceCopy& copy, const Change& change) {
  FilePatch patch;
  if (is_in_git_dir(change.path)) return {.remark = "left out of the patch, as git takes no path in .git"};
  try {
    // A file that was not copied may be a denied one, and its content must not show.
    const Side before =
        change.before.kind == Version::kAbsent ? Side() : read_side(copy.workspace, change.path);
    const Side after = read_side(copy.tree, change.path);
    if (before.version != change.before) patch.remark = "changed on the host too, and is shown against that";
    if (before.version == after.version || (!before.present() && !after.present())) return patch;
    if (before.present() && after.present() &&
        (before.version.kind == Version::kSymlink) != (after.version.kind == Version::kSymlink)) {
      append_section(change.path, before, {}, patch);
      append_section(change.path, {}, after, patch);
    } else {
      append_section(change.path, before, after, patch);
    }
  } catch (const Error& error) {
    if (error.code() != EFBIG) throw error.within(change.path.str());
    patch.remark = fmt::format("left out of the patch, as {}", error.what());
  }
  return patch;
}

std::string summary_line(const Change& change, const FilePatch& patch) {
  return fmt::format("{:<8} {} {}{}\n", change.status(), printable(change.path.str()),
                     patch.binary ? "(binary)" : fmt::format("+{} -{}", patch.added, patch.removed),
                     patch.remark.empty() ? "" : " (" + patch.remark + ")");
}

}  // namespace ironctl
