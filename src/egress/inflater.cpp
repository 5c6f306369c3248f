#include "egress/inflater.hpp"

#include "base/error.hpp"
#include "base/units.hpp"

namespace ironctl {

Inflater::Inflater() {
  constexpr int kEitherHeader = 32;
  if (::inflateInit2(&stream_, MAX_WBITS + kEitherHeader) != Z_OK) throw Error("zlib has no memory");
}

std::string Inflater::next_piece() {
  if (packed_.empty() && !mid_stream_) return {};
  std::string piece(64 * kKiB, '\0');
  stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
  stream_.avail_out = piece.size();
  do {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed_.view().data()));
    stream_.avail_in = packed_.size();
    const int status = ::inflate(&stream_, Z_SYNC_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
      throw Error("the compressed body is damaged");
    packed_.consume(packed_.size() - stream_.avail_in);
    mid_stream_ = status != Z_STREAM_END;
    // Another member may follow.
    if (!mid_stream_) ::inflateReset(&stream_);
  } while (stream_.avail_out > 0 && !packed_.empty());
  piece.resize(piece.size() - stream_.avail_out);
  return piece;
}

}  // namespace ironctl
