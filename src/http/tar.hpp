#pragma once

#include <memory>

#include "base/fd.hpp"
#include "wire/tree_stream.hpp"

struct archive;

// Between tar, which clients have, and the streams of wire/tree_transfer.hpp whose top is ".".
namespace ironctl::http {

// Reads a tar, plain or in gzip, from one pipe, and writes its items to another.
void tar_to_items(int tar, int items);

class TarOfItems {
 public:
  explicit TarOfItems(int items);

  // The next piece of the tar, and at its end an empty one.
  std::string next();

 private:
  void add(const wire::TreeItem& item);

  wire::ItemReader items_;
  std::string written_;
  bool has_ended_ = false;
  std::unique_ptr<archive, int (*)(archive*)> tar_;
};

}  // namespace ironctl::http
