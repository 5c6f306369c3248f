#include "image/unpack/furnish.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "image/image.hpp"
#include "policy/policy.hpp"

namespace ironctl {
namespace {

static_assert(kGuestId == 65532);
constexpr std::string_view kGuestUserLine = "sandbox:x:65532:65532:sandbox:/tmp:/bin/sh\n";
constexpr std::string_view kGuestGroupLine = "sandbox:x:65532:\n";

// Nothing unless it is a plain file of a sane size that all may read.
std::optional<std::string> read_plain_file(const RootDir& root, const std::string& path) {
  const auto entry = root.find(path, false);
  if (!entry || !S_ISREG(entry->status.st_mode) || (entry->status.st_mode & 0444) != 0444 ||
      static_cast<size_t>(entry->status.st_size) > kMaxSmallFile) {
    return std::nullopt;
  }
  return read_to_end(open_at(entry->parent.get(), entry->name, O_RDONLY | O_NOFOLLOW).get(), path);
}

void name_guest_id(RootfsBuilder& builder, const std::string& path, std::string_view line) {
  auto table = read_plain_file(builder.root(), path);
  if (!table || contains(*table, fmt::format(":{}:", kGuestId))) return;
  if (!table->empty() && !table->ends_with('\n')) *table += '\n';
  builder.add({.name = path, .mode = 0644}, table->append(line));
}

}  // namespace

bool is_account_table(std::string_view path) {
  // With the copies that useradd keeps.
  return path == "/etc/passwd" || path == "/etc/passwd-" || path == "/etc/group" || path == "/etc/group-";
}

std::string without_guest_account(const std::string& table) {
  std::string text = "\n" + table;
  for (const std::string_view line : {kGuestUserLine, kGuestGroupLine}) {
    if (const size_t at = text.find(fmt::format("\n{}", line)); at != std::string::npos)
      text.erase(at + 1, line.size());
  }
  return text.substr(1);
}

void furnish(RootfsBuilder& builder) {
  for (const char* path : {"/dev", "/proc", "/sys", "/tmp"}) {
    builder.add({.kind = TarEntry::Kind::kDirectory, .name = path, .mode = 0755});
  }
  builder.add({.name = std::string(kInitPath), .mode = 0444});

  const auto etc = builder.root().find("/etc", false);
  if (etc && !S_ISDIR(etc->status.st_mode)) return;
  name_guest_id(builder, "/etc/passwd", std::string(kGuestUserLine));
  name_guest_id(builder, "/etc/group", std::string(kGuestGroupLine));
  const auto hosts = builder.root().find("/etc/hosts", false);
  if (!hosts || (S_ISREG(hosts->status.st_mode) && hosts->status.st_size == 0)) {
    builder.add({.name = "/etc/hosts", .mode = 0644}, "127.0.0.1 localhost sandbox\n::1 localhost\n");
  }
  // Or glibc gives only the first of localhost's two addresses.
  if (!builder.root().find("/etc/host.conf", false))
    builder.add({.name = "/etc/host.conf", .mode = 0644}, "multi on\n");
}

}  // namespace ironctl
