// What a guest sends on the control socket. The first byte says in what pieces the rest arrives, and 0 floods
// the host with it.
#include <fcntl.h>
#include <sys/socket.h>

#include <array>

#include "base/text.hpp"
#include "sandbox/capture.hpp"
#include "sandbox/containment.hpp"
#include "target.hpp"
#include "wire/link.hpp"

namespace ironctl::fuzz {
namespace {

using wire::Type;

constexpr uint32_t kInput = wire::stdin_of(1);
constexpr uint32_t kOutput = wire::stdout_of(1);
constexpr uint32_t kStalled = wire::stderr_of(1);
constexpr size_t kKept = 16;

struct Seen {
  std::string messages;
  std::string output;

  void note(Type type, uint32_t id, std::string_view payload) {
    messages += std::to_string(static_cast<uint32_t>(type)) + " " + std::to_string(id) + " ";
    messages.append(payload).push_back('\n');
  }
};

// A second reading of the format, for a peer that is never cut off.
Seen expected_from(std::string_view bytes) {
  Seen seen;
  bool ended = false;
  for (std::array<uint32_t, 3> header{}; bytes.size() >= sizeof header;) {
    std::memcpy(header.data(), bytes.data(), sizeof header);
    bytes.remove_prefix(sizeof header);
    const auto [number, id, size] = header;
    if (size > bytes.size()) break;
    const auto type = static_cast<Type>(number);
    if (type == Type::kData || type == Type::kEnd) {
      if (id == kOutput && !ended) seen.output += bytes.substr(0, size);
      ended = ended || (id == kOutput && type == Type::kEnd);
    } else if (type != Type::kCredit && type != Type::kRefuse) {
      seen.note(type, id, bytes.substr(0, size));
    }
    bytes.remove_prefix(size);
  }
  return seen;
}

template <typename Message>
std::optional<Message> check_message(std::string_view payload) {
  auto message = unless_refused([&] { return wire::decode<Message>(payload); });
  if (!message) return std::nullopt;
  const std::string bytes = wire::encode(*message);
  require(bytes.size() <= payload.size(), "a message is no larger than the bytes that it came in");
  require(wire::encode(wire::decode<Message>(bytes)) == bytes, "a message survives the trip");
  return message;
}

void check_report(const wire::Report& report) {
  const SandboxPlan plan = plan_sandbox({}, Lifetime::kOneCommand);
  if (!unless_refused([&] { return check_containment(plan, report, ""); })) return;
  const std::array<uint32_t, 3> ids{kGuestId, kGuestId, kGuestId};
  const wire::Credentials& command = report.command;
  require(report.gvisor && command.no_new_privileges && command.seccomp && report.root_read_only &&
              command.capabilities == 0 && command.bounding_set == 0 && command.uids == ids &&
              command.gids == ids && command.process_limit <= plan.policy.pids &&
              report.init.uids[0] != kGuestId &&
              report.interfaces == std::vector<std::string>(report.interfaces.size(), "lo"),
          "only a contained guest passes");
}

void check_capture(const CapturedText& kept, const std::string& output) {
  require(valid_utf8(kept.text) == kept.text, "captured text is UTF-8", kept.text);
  require(output.size() <= kKept ? kept.omitted == 0 && kept.text == valid_utf8(output)
                                 : kept.omitted >= output.size() - kKept && kept.omitted <= output.size(),
          "a capture keeps its limit, and counts the rest", kept.text);
}

std::string flood_of(std::string_view bytes) {
  std::string flood(bytes);
  // Short ones would take long, and tell no more.
  while (bytes.size() >= 256 && flood.size() < 2 * wire::kWindow) flood += bytes;
  return flood;
}

}  // namespace

void test(std::string_view input) {
  if (input.empty()) return;
  const size_t step = static_cast<uint8_t>(input[0]);
  const std::string sent = step == 0 ? flood_of(input.substr(1)) : std::string(input.substr(1));
  const size_t piece = step == 0 ? 64 * kKiB : std::max(step, sent.size() / 32);

  auto [ours, guest] = make_socket_pair();
  Seen seen;
  Capture capture(kKept);
  wire::Link link(std::move(ours), [&](const wire::Frame& frame) {
    seen.note(frame.type, frame.id, frame.payload);
    if (frame.type == Type::kStart) check_message<wire::Start>(frame.payload);
    if (frame.type == Type::kExit) wire::decode<wire::Number>(frame.payload);
    if (frame.type != Type::kReport) return;
    if (const auto report = check_message<wire::Report>(frame.payload)) check_report(*report);
  });
  link.import_stream(kOutput, [&](std::string_view bytes) {
    seen.output += bytes;
    capture.append(bytes);
  });
  Pipe unread = make_pipe();
  const auto pipe_size = static_cast<size_t>(::fcntl(unread.write.get(), F_GETPIPE_SZ));
  link.import_stream(kStalled, std::move(unread.write));
  size_t held = 0;
  link.set_tap([&](uint32_t id, std::string_view bytes) { held += id == kStalled ? bytes.size() : 0; });
  Pipe typed = make_pipe();
  link.export_stream(kInput, std::move(typed.read));

  for (std::string_view left = sent; !left.empty() && link.connected();) {
    const ssize_t count = ::send(guest.get(), left.data(), std::min(piece, left.size()), MSG_NOSIGNAL);
    left.remove_prefix(check(count, "send"));
    Poller poller;
    link.watch(poller);
    poller.wait();
  }

  const Seen expected = expected_from(sent);
  require(expected.messages.starts_with(seen.messages) && expected.output.starts_with(seen.output),
          "nothing is delivered but what was sent, in order");
  require(link.connected() ? seen.messages == expected.messages && seen.output == expected.output
                           : !link.fault().empty(),
          "all is delivered, or the peer is cut off with a reason");
  require(held <= wire::kWindow + pipe_size, "a stalled stream holds no more than its window");
  check_capture(capture.finish(), seen.output);
}

}  // namespace ironctl::fuzz
