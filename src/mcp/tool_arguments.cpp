#include "mcp/tool_arguments.hpp"

#include <fmt/core.h>

#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "sandbox/command.hpp"

namespace ironctl::mcp {
namespace {

using std::chrono::milliseconds;

std::optional<milliseconds> timeout_argument(const Json& arguments, const Timeouts& timeouts) {
  const Json& value = member(arguments, "timeout_seconds");
  if (value.is_null()) return std::nullopt;
  const double longest = static_cast<double>(timeouts.longest.count()) / 1000;
  if (!value.is_number() || value.get<double>() <= 0 || value.get<double>() > longest) {
    throw Error(fmt::format(
        "timeout_seconds must be a number above 0 and at most {}, which the operator's policy sets",
        longest));
  }
  return milliseconds(static_cast<int64_t>(std::ceil(value.get<double>() * 1000)));
}

}  // namespace

void require_known_arguments(const Json& arguments, const std::vector<std::string>& known) {
  for (const auto& [name, value] : arguments.items()) {
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    throw Error(fmt::format("unknown argument {}; there are {}.{}", quote(name), join(known, ", "),
                            suggestion(name, known)));
  }
}

std::string text_argument(const Json& arguments, std::string_view name) {
  const Json& value = member(arguments, name);
  if (!value.is_null() && !value.is_string())
    throw Error(fmt::format("{} must be a string, but is of type {}", name, value.type_name()));
  return text_member(arguments, name);
}

ExecArguments read_exec_arguments(const Json& arguments, const Timeouts& timeouts) {
  require_known_arguments(arguments, {"command", "image", "timeout_seconds", "stdin", "session", "cwd"});
  if (member(arguments, "command").is_null())
    throw Error(R"(command is required, as in {"command": "echo hi"})");
  ExecArguments read{text_argument(arguments, "command"),   text_argument(arguments, "image"),
                     text_argument(arguments, "stdin"),     text_argument(arguments, "session"),
                     timeout_argument(arguments, timeouts), text_argument(arguments, "cwd")};
  validate_script(read.script);
  if (read.cwd.size() >= PATH_MAX || read.cwd.find('\0') != std::string::npos)
    throw Error("cwd must be a path of under 4096 bytes, with no NUL");
  if (read.input.size() > kMaxStdin) throw Error("stdin is larger than the limit of 8 MiB");
  if (!read.session.empty() && !read.image.empty())
    throw Error("a session keeps the image that it was started with. Leave image out");
  return read;
}

}  // namespace ironctl::mcp
