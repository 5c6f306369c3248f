#include "base/path.hpp"

#include "base/error.hpp"
#include "base/locations.hpp"
#include "base/text.hpp"

namespace ironctl {

RelPath::RelPath(std::string_view text) {
  std::vector<std::string> kept;
  bool leaves = text.starts_with('/');
  for (std::string& name : split(text, '/')) {
    if (name == "..") {
      leaves = leaves || kept.empty();
      if (!kept.empty()) kept.pop_back();
    } else if (name != ".") {
      kept.push_back(std::move(name));
    }
  }
  if (leaves) throw Error(quote(text) + " is not a path below a directory");
  text_ = join(kept, "/");
}

std::vector<std::string> RelPath::names() const {
  return split(text_, '/');
}

RelPath RelPath::parent() const {
  return empty() ? *this : RelPath(text_ + "/..");
}

bool RelPath::is_within(const RelPath& directory) const {
  return directory.empty() || ironctl::is_within(text_, directory.text_);
}

RelPath RelPath::operator/(std::string_view name) const {
  return RelPath(fmt::format("./{}/{}", text_, name));
}

template <PathSide Side>
AbsolutePath<Side>::AbsolutePath(std::string_view text) {
  if (text.empty()) return;
  if (!text.starts_with('/')) throw Error(quote(text) + " is not an absolute path");
  text_ = absolute_path(text, "/");
}

template <PathSide Side>
AbsolutePath<Side> AbsolutePath<Side>::parent() const {
  AbsolutePath above;
  above.text_ = text_.substr(0, std::max<size_t>(text_.rfind('/'), 1));
  return above;
}

template <PathSide Side>
bool AbsolutePath<Side>::is_within(const AbsolutePath& directory) const {
  return !empty() && !directory.empty() && ironctl::is_within(text_, directory.text_);
}

template <PathSide Side>
RelPath AbsolutePath<Side>::relative_to(const AbsolutePath& directory) const {
  if (!is_within(directory)) throw Error(quote(text_) + " is not within " + quote(directory.text_));
  return RelPath("./" + text_.substr(directory.text_.size()));
}

template <PathSide Side>
AbsolutePath<Side> AbsolutePath<Side>::operator/(const RelPath& below) const {
  if (empty()) throw Error("there is no directory for " + quote(below.str()));
  return AbsolutePath(text_ + "/" + below.str());
}

template class AbsolutePath<PathSide::kHost>;
template class AbsolutePath<PathSide::kGuest>;

}  // namespace ironctl
