#include "wire/tree_stream.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace ironctl::wire {
namespace {

constexpr size_t kPiece = size_t{256} << 10;
// The names of a directory of a million entries.
constexpr uint64_t kLargestHeader = uint64_t{64} << 20;

}  // namespace

std::vector<std::string> names_in(int directory, const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::fdopendir(::dup(directory)), ::closedir);
  if (!listing) throw os_error(errno, "list", path);
  std::vector<std::string> names;
  while (const dirent* entry = ::readdir(listing.get())) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

TreeItem item_for(const struct stat& status, const std::string& path) {
  return {.path = path,
          .mode = status.st_mode & 07777,
          .uid = status.st_uid,
          .gid = status.st_gid,
          .modified = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

std::string header_of(const TreeItem& item) {
  return encode(encode(item));
}

void ItemWriter::add(const TreeItem& item) {
  add_content(header_of(item));
}

void ItemWriter::add_content(std::string_view bytes) {
  if (bytes.size() < kPiece && unwritten_.append(bytes).size() < kPiece) return;
  write_all(fd_, unwritten_, "the files");
  unwritten_.clear();
  if (bytes.size() >= kPiece) write_all(fd_, bytes, "the files");
}

void ItemWriter::add_entry(int directory, const std::string& name, const struct stat& status,
                           const std::string& path) {
  TreeItem item = item_for(status, path);
  if (S_ISDIR(status.st_mode)) item.kind = TreeItem::Kind::kDirectory;
  if (S_ISFIFO(status.st_mode)) item.kind = TreeItem::Kind::kFifo;
  if (S_ISLNK(status.st_mode)) {
    item.kind = TreeItem::Kind::kSymlink;
    item.target.resize(PATH_MAX);
    item.target.resize(
        check(::readlinkat(directory, name.c_str(), item.target.data(), PATH_MAX), "read", path));
  }
  if (S_ISREG(status.st_mode)) {
    if (status.st_nlink > 1)
      item.target = linked_.try_emplace({status.st_dev, status.st_ino}, path).first->second;
    if (item.target == path) item.target.clear();
    item.kind = item.target.empty() ? TreeItem::Kind::kFile : TreeItem::Kind::kHardLink;
  }
  if (item.kind == TreeItem::Kind::kEnd) return;
  if (item.kind != TreeItem::Kind::kFile) return add(item);

  const Fd file(
      check(::openat(directory, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC), "open", path));
  item.size = status.st_size;
  add(item);
  for (uint64_t left = item.size; left > 0;) {
    const std::string bytes = read_exactly(file.get(), std::min<uint64_t>(left, kPiece), path);
    if (bytes.empty()) throw Error(path + " shrank while it was read. Try again");
    add_content(bytes);
    left -= bytes.size();
  }
}

void ItemWriter::finish() {
  add({});
  write_all(fd_, std::exchange(unwritten_, {}), "the files");
}

void ItemReader::read(uint64_t count, const ByteSink& sink) {
  while (count > 0) {
    if (unread_.empty()) unread_.commit(read_some(fd_, unread_.reserve(kPiece), "the files"));
    if (unread_.empty()) throw Error("the stream of files is cut off", EPIPE);
    const std::string_view piece = unread_.view().substr(0, count);
    sink(piece);
    count -= piece.size();
    unread_.consume(piece.size());
  }
}

void ItemReader::read_content(const ByteSink& sink) {
  read(std::exchange(content_left_, 0), sink);
}

bool ItemReader::read_piece(const ByteSink& sink) {
  const uint64_t count = std::min<uint64_t>(content_left_, kPiece);
  content_left_ -= count;
  read(count, sink);
  return count > 0;
}

std::optional<TreeItem> ItemReader::next() {
  const auto take = [this](uint64_t count) {
    std::string bytes;
    read(count, [&](std::string_view piece) { bytes += piece; });
    return bytes;
  };
  read_content([](std::string_view /*unwanted*/) {});
  const auto size = decode<uint64_t>(take(sizeof(uint64_t)));
  if (size > kLargestHeader) throw Error("a header in the stream of files is larger than 64 MiB");
  auto item = decode<TreeItem>(take(size));
  if (item.kind < TreeItem::Kind::kEnd || item.kind > TreeItem::Kind::kOwner ||
      (item.size > 0 && item.kind != TreeItem::Kind::kFile))
    throw Error("the stream of files has an item of an unknown kind");
  content_left_ = item.size;
  return item.kind == TreeItem::Kind::kEnd ? std::nullopt : std::optional(std::move(item));
}

}  // namespace ironctl::wire
