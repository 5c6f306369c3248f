#include "base/error.hpp"

#include <system_error>

namespace ironctl {

Error Error::within(std::string_view context) const {
  return Error(std::string(context).append(": ").append(what()), code_);
}

Error os_error(int code, std::string_view action, std::string_view subject) {
  std::string message = "cannot ";
  message.append(action);
  if (!subject.empty()) message.append(" ").append(subject);
  message.append(": ").append(std::generic_category().message(code));
  if (code == ENOSPC || code == EDQUOT) message.append(". Free some space on that disk");
  return Error(message, code);
}

}  // namespace ironctl
