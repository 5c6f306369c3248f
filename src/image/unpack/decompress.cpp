#include "image/unpack/decompress.hpp"

#include <archive.h>
#include <fmt/core.h>
#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include "base/error.hpp"
#include "base/units.hpp"
#include "image/unpack/archive_input.hpp"

namespace ironctl {
namespace {

constexpr size_t kPiece = 256 * kKiB;

[[noreturn]] void fail(std::string_view format, std::string_view fault) {
  throw Error(fmt::format("the {} data is {}. Copy or download it again", format, fault));
}

// ISA-L inflates three times as fast as zlib.
class GzipSource final : public Source {
 public:
  explicit GzipSource(Source& inner) : inner_(inner) { isal_inflate_init(state_.get()); }

  std::string_view next() override {
    while (true) {
      if (input_.empty()) input_ = inner_.next();
      const bool exhausted = input_.empty();
      if (between_members_) {
        if (exhausted) return {};
        // Tape-minded tools pad the end with zeros.
        input_.remove_prefix(std::min(input_.find_first_not_of('\0'), input_.size()));
        if (input_.empty()) continue;
        isal_inflate_reset(state_.get());
        state_->crc_flag = ISAL_GZIP;
      }
      if (const size_t made = inflate(); made > 0) return {output_.data(), made};
      if (exhausted && !between_members_) fail("gzip", "cut off");
    }
  }

 private:
  size_t inflate() {
    state_->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(input_.data()));
    state_->avail_in = input_.size();
    state_->next_out = reinterpret_cast<uint8_t*>(output_.data());
    state_->avail_out = output_.size();
    if (isal_inflate(state_.get()) < 0) fail("gzip", "damaged");
    input_.remove_prefix(input_.size() - state_->avail_in);
    between_members_ = state_->block_state == ISAL_BLOCK_FINISH;
    return output_.size() - state_->avail_out;
  }

  Source& inner_;
  std::unique_ptr<inflate_state> state_ = std::make_unique<inflate_state>();
  std::string_view input_;
  std::string output_ = std::string(kPiece, '\0');
  bool between_members_ = true;
};

class ZstdSource final : public Source {
 public:
  explicit ZstdSource(Source& inner) : inner_(inner) {}

  std::string_view next() override {
    while (true) {
      if (input_.empty()) input_ = inner_.next();
      if (input_.empty() && between_frames_) return {};
      ZSTD_inBuffer in{input_.data(), input_.size(), 0};
      ZSTD_outBuffer out{output_.data(), output_.size(), 0};
      const size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
      if (ZSTD_isError(status) != 0) fail("zstd", fmt::format("unreadable ({})", ZSTD_getErrorName(status)));
      input_.remove_prefix(in.pos);
      between_frames_ = status == 0;
      if (out.pos > 0) return {output_.data(), out.pos};
      if (in.size == 0 && !between_frames_) fail("zstd", "cut off");
    }
  }

 private:
  Source& inner_;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string_view input_;
  std::string output_ = std::string(kPiece, '\0');
  bool between_frames_ = true;
};

// The rarer formats, through libarchive's filters.
class FilteredSource final : public Source {
 public:
  FilteredSource(Source& inner, std::string_view format, int (*support)(archive*))
      : input_([&inner] { return inner.next(); }), format_(format) {
    support(input_.get());
    archive_read_support_format_raw(input_.get());
    archive_entry* header = nullptr;
    if (input_.open() != ARCHIVE_OK || archive_read_next_header(input_.get(), &header) != ARCHIVE_OK)
      fail_to_read();
  }

  std::string_view next() override {
    const la_ssize_t count = archive_read_data(input_.get(), output_.data(), output_.size());
    if (count < 0) fail_to_read();
    return {output_.data(), static_cast<size_t>(count)};
  }

 private:
  [[noreturn]] void fail_to_read() const {
    input_.rethrow_failure();
    fail(format_, "damaged or cut off");
  }

  ArchiveInput input_;
  std::string_view format_;
  std::string output_ = std::string(kPiece, '\0');
};

}  // namespace

Compression detect_compression(int fd, uint64_t offset, uint64_t size) {
  FileSource start(fd, offset, std::min<uint64_t>(size, 10));
  const std::string_view magic = start.next();
  if (magic.starts_with("\x1f\x8b")) return Compression::kGzip;
  const bool skippable_frame =
      magic.size() >= 4 && (magic[0] & 0xf0) == 0x50 && magic.substr(1, 3) == "\x2a\x4d\x18";
  if (magic.starts_with("\x28\xb5\x2f\xfd") || skippable_frame) return Compression::kZstd;
  if (magic.starts_with("\3757zXZ")) return Compression::kXz;
  if (magic.starts_with("BZh") && magic.ends_with("1AY&SY")) return Compression::kBzip2;
  return Compression::kNone;
}

std::unique_ptr<Source> decompress(Source& compressed, Compression compression) {
  switch (compression) {
    case Compression::kGzip:
      return std::make_unique<GzipSource>(compressed);
    case Compression::kZstd:
      return std::make_unique<ZstdSource>(compressed);
    case Compression::kXz:
      return std::make_unique<FilteredSource>(compressed, "xz", archive_read_support_filter_xz);
    case Compression::kBzip2:
      return std::make_unique<FilteredSource>(compressed, "bzip2", archive_read_support_filter_bzip2);
    default:
      return std::make_unique<ObservedSource>(compressed, [](std::string_view /*bytes*/) {});
  }
}

}  // namespace ironctl
