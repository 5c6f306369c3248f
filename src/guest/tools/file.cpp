// The tools that move files for a caller outside. They have a command's rights and no more.

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "base/error.hpp"
#include "guest/tools/tools.hpp"
#include "wire/tree_transfer.hpp"

namespace ironctl::guest {
namespace {

void require_plain_file(const struct stat& status, const std::string& path) {
  if (S_ISDIR(status.st_mode)) throw Error(path + " is a directory, and not a file", EISDIR);
  if (!S_ISREG(status.st_mode)) throw Error(path + " is a device, pipe or socket, and not a file", EINVAL);
}

void send_file(const std::string& path, uint64_t offset, uint64_t most) {
  const Fd file(check(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY), "open", path));
  struct stat status {};
  check(::fstat(file.get(), &status), "examine", path);
  require_plain_file(status, path);
  if (most > wire::kMostTransferredBytes &&
      static_cast<uint64_t>(status.st_size) > wire::kMostTransferredBytes)
    throw Error(path + " is larger than the limit of 64 GiB", EFBIG);
  if (offset > 0) check(::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET), "seek in", path);
  std::vector<char> piece(size_t{1} << 20);
  for (size_t count = 1; most > 0 && count > 0; most -= count) {
    count = read_some(file.get(), {piece.data(), std::min<size_t>(most, piece.size())}, path);
    write_all(STDOUT_FILENO, {piece.data(), count}, "the file");
  }
}

void receive_file(const std::string& path) {
  const std::filesystem::path place = wire::resolve_so_far(path);
  struct stat old {};
  const bool was_there = ::stat(place.c_str(), &old) == 0;
  if (path.ends_with('/')) old.st_mode = S_IFDIR;
  if (old.st_mode != 0) require_plain_file(old, path);
  if (was_there) check(::access(place.c_str(), W_OK), "write", path);
  const Fd directory = wire::open_or_make_directory(place.parent_path());
  wire::put_file(directory.get(), place.filename(), path, 0666, [&](const Fd& file) {
    if (was_there) check(::fchmod(file.get(), old.st_mode & 0777), "set the mode of", path);
    for (wire::ItemReader in(STDIN_FILENO); in.next();)
      in.read_content([&](std::string_view bytes) { write_all(file.get(), bytes, path); });
  });
}

void send_listing(const std::string& path) {
  using EntryKind = wire::TreeItem::Kind;
  const Fd directory(check(::open(path.c_str(), O_RDONLY | O_DIRECTORY), "list", path));
  wire::DirectoryListing listing;
  for (const std::string& name : wire::names_in(directory.get(), path)) {
    struct stat status {};
    if (listing.entries.size() == wire::kMostListed ||
        ::fstatat(directory.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) {
      ++listing.omitted;
      continue;
    }
    wire::TreeItem& entry = listing.entries.emplace_back(wire::item_for(status, name));
    entry.kind = S_ISREG(status.st_mode)   ? EntryKind::kFile
                 : S_ISDIR(status.st_mode) ? EntryKind::kDirectory
                 : S_ISLNK(status.st_mode) ? EntryKind::kSymlink
                                           : EntryKind::kFifo;
    if (entry.kind == EntryKind::kFile) entry.size = status.st_size;
    if (std::error_code gone; entry.kind == EntryKind::kSymlink)
      entry.target = std::filesystem::read_symlink(std::filesystem::path(path) / name, gone);
  }
  write_all(STDOUT_FILENO, wire::encode(listing), "the listing");
}

}  // namespace

int run_file(const Words& words) try {
  const std::string& action = words.at(0);
  const std::string& path = words.at(1);
  if (action == "read") {
    send_file(path, words.size() > 2 ? std::stoull(words[2]) : 0,
              words.size() > 3 ? std::stoull(words[3]) : UINT64_MAX);
  } else if (action == "write") {
    receive_file(path);
  } else if (action == "list") {
    send_listing(path);
  } else if (action == "pack") {
    wire::ItemWriter out(STDOUT_FILENO);
    wire::pack_tree(path, out);
  } else if (action == "unpack") {
    wire::ItemReader in(STDIN_FILENO);
    wire::unpack_tree(in, words.at(2), path);
  } else {
    throw Error("there is no file tool " + action);
  }
  return 0;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.code() > 0 ? error.code() : EINVAL;
}

}  // namespace ironctl::guest
