// Layers, applied to a directory in a jail. An input is one blob as a registry would send it, or, if it
// starts with
// '#', a script for tars, since chance seldom gets their checksums right:
//
//   KIND NAME [TEXT]   an entry: f a file with that content, d a directory, l a symlink, h a hard link, p a
//   pipe,
//                      c a device
//   x OFFSET BYTES     overwrites a part of the finished tar
//   -                  starts the next layer
#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>
#include <unistd.h>

#include <numeric>

#include "base/files.hpp"
#include "base/text.hpp"
#include "image/unpack/decompress.hpp"
#include "image/unpack/furnish.hpp"
#include "jail.hpp"
#include "target.hpp"

namespace ironctl::fuzz {
namespace {

constexpr UnpackLimits kLimits{.bytes = kMiB, .entries = 200};
constexpr size_t kBlock = 512;
const std::string kRootfs = "/store/rootfs";
const std::string kBlob = "/blob";
const Jail kJail;

void write_entry(archive* writer, char kind, const std::string& name, const std::string& text) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_filetype(entry.get(), kind == 'd'   ? AE_IFDIR
                                          : kind == 'l' ? AE_IFLNK
                                          : kind == 'p' ? AE_IFIFO
                                          : kind == 'c' ? AE_IFCHR
                                                        : AE_IFREG);
  // Unlike those of the files around the rootfs, so that a stray change shows.
  archive_entry_set_perm(entry.get(), 0555);
  archive_entry_set_uid(entry.get(), 1234);
  if (kind == 'l') archive_entry_set_symlink(entry.get(), text.c_str());
  if (kind == 'h') archive_entry_set_hardlink(entry.get(), text.c_str());
  archive_entry_set_size(entry.get(), kind == 'f' ? static_cast<int64_t>(text.size()) : 0);
  if (archive_write_header(writer, entry.get()) >= ARCHIVE_WARN && kind == 'f')
    archive_write_data(writer, text.data(), text.size());
}

void mend_checksums(std::string& tar) {
  for (size_t at = 0; at + kBlock <= tar.size(); at += kBlock) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    const auto* block = reinterpret_cast<const unsigned char*>(&tar[at]);
    tar.replace(at + 148, 7, fmt::format("{:07o}", std::accumulate(block, block + kBlock, 0U)));
  }
}

std::string tar_from(std::string_view script) {
  std::string tar;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  archive_write_set_format_pax_restricted(writer.get());
  archive_write_set_bytes_per_block(writer.get(), 0);
  const auto append = [](archive* /*writer*/, void* output, const void* bytes, size_t size) {
    static_cast<std::string*>(output)->append(static_cast<const char*>(bytes), size);
    return static_cast<la_ssize_t>(size);
  };
  archive_write_open(writer.get(), &tar, nullptr, append, nullptr);
  std::vector<std::pair<size_t, std::string_view>> patches;
  while (!script.empty()) {
    std::string_view line = take_until(script, "\n");
    const std::string_view kind = take_until(line, " ");
    const std::string name(take_until(line, " "));
    if (kind == "x") {
      patches.emplace_back(to_integer(name).value_or(0), line);
    } else if (kind.size() == 1 && contains("fdlhpc", kind) && !name.empty() && name[0] != '\0') {
      write_entry(writer.get(), kind[0], name, std::string(line));
    }
  }
  archive_write_close(writer.get());
  for (const auto& [offset, bytes] : patches) tar.replace(offset % tar.size(), bytes.size(), bytes);
  mend_checksums(tar);
  return tar;
}

// As the installer does it.
void apply_blob(RootfsBuilder& builder, std::string_view blob) {
  write_file(kBlob, blob);
  const Fd file = open_at(AT_FDCWD, kBlob, O_RDONLY);
  FileSource stored(file.get(), 0, blob.size());
  const auto plain = decompress(stored, detect_compression(file.get(), 0, blob.size()));
  uint64_t total = 0;
  ObservedSource counted(*plain,
                         [&](std::string_view bytes) { kLimits.check_stream(total += bytes.size()); });
  TarReader tar(counted);
  builder.apply_layer(tar);
  counted.drain();
}

using Visitor = std::function<void(const std::string& path, const FileStatus& status)>;

void walk(const Fd& directory, const std::string& path, const Visitor& visit) {
  for (const std::string& name : list_dir(directory.get())) {
    const std::string child = path + "/" + name;
    if (child == kRootfs || child == kBlob) continue;
    const FileStatus status = status_at(directory.get(), name).value_or(FileStatus{});
    visit(child, status);
    if (S_ISDIR(status.st_mode))
      walk(open_at(directory.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW), child, visit);
  }
}

// All of the jail but the rootfs. Directories change their times as the rootfs comes and goes, and files
// never.
std::string surroundings() {
  std::string text;
  const Visitor describe = [&](const std::string& path, const FileStatus& status) {
    text += fmt::format("{} {} {:o} {}", path, status.st_ino, status.st_mode, status.st_uid);
    if (!S_ISDIR(status.st_mode)) {
      text += fmt::format(" {} {} {} {}", status.st_nlink, status.st_size, status.st_mtim.tv_sec,
                          read_file(kJail.outside(path)));
    }
    text += '\n';
  };
  const Fd root = open_dir(kJail.outside("/"));
  describe("/", status_of(root));
  walk(root, "", describe);
  return text;
}

void check_rootfs(bool finished) {
  const Fd root = open_dir(kJail.outside(kRootfs));
  walk(root, ".", [](const std::string& path, const FileStatus& status) {
    require(!S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode), "no device is made", path);
    require(static_cast<uint64_t>(status.st_size) <= kLimits.bytes + kKiB, "the size limit holds", path);
    require(S_ISDIR(status.st_mode) || path.compare(path.rfind('/'), 5, "/.wh.") != 0,
            "no whiteout is left as a file", path);
  });
  if (!finished) return;
  for (const char* name : {"dev", "proc", "sys", "tmp"})
    require(S_ISDIR(status_at(root.get(), name).value_or(FileStatus{}).st_mode),
            "mount points are directories", name);
}

}  // namespace

void test(std::string_view input) {
  static const std::string kUntouched = [] {
    for (const char* path : {"/canary", "/etc/passwd", "/store/canary", "/store/other/canary"})
      kJail.put(path, "untouched");
    return surroundings();
  }();
  std::vector<std::string> blobs;
  if (!input.starts_with('#')) blobs.emplace_back(input);
  for (auto script = input; input.starts_with('#') && !script.empty() && blobs.size() < 8;)
    blobs.push_back(tar_from(take_until(script, "\n-\n")));

  bool finished = false;
  kJail.run([&] {
    RootfsBuilder builder(kRootfs, kLimits);
    unless_refused([&] {
      for (const std::string& blob : blobs) apply_blob(builder, blob);
      furnish(builder);
      builder.finish();
      return finished = true;
    });
  });
  require(surroundings() == kUntouched, "nothing outside the rootfs changes", kUntouched);
  check_rootfs(finished);
  remove_tree(AT_FDCWD, kJail.outside(kRootfs));
}

}  // namespace ironctl::fuzz
