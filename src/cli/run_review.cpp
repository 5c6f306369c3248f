#include "cli/run_review.hpp"

#include <fmt/core.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/edit_output.hpp"
#include "cli/output.hpp"
#include "copy/apply.hpp"
#include "copy/commits.hpp"
#include "copy/patch.hpp"

namespace ironctl::cli {
namespace {

constexpr size_t kMostFilesListed = 40;
constexpr size_t kMostIgnoredListed = 5;

void remove_session(const SessionDir& dir) {
  if (const Fd lock = dir.try_lock()) dir.remove();
}

// What git ignores may be work too, unless a build or a package manager makes it again.
std::vector<std::string> ignored_work(const Review& review, const std::vector<TreeChange>& unignored) {
  const auto is_made_again = [](const std::string& name) {
    return contains(" node_modules .venv venv .tox target build dist .gradle .next .cache coverage ",
                    " " + name + " ");
  };
  std::vector<std::string> paths;
  for (const TreeChange& change : review.files()) {
    if (!change.after.is_absent() && !is_in_cache(change.path) &&
        std::ranges::none_of(change.path.parent().names(), is_made_again) &&
        !std::ranges::binary_search(unignored, change.path, {}, &TreeChange::path))
      paths.push_back(change.path.str());
  }
  if (const size_t count = paths.size(); count > kMostIgnoredListed) {
    paths.resize(kMostIgnoredListed);
    paths.push_back(fmt::format("and {} more", count - kMostIgnoredListed));
  }
  return paths;
}

std::string read_answer() {
  std::string line;
  for (char letter = 0; letter != '\n' && line.size() < kKiB; line += letter) {
    if (read_some(STDIN_FILENO, {&letter, 1}, "the answer") == 0) return "keep";
  }
  return to_lower(trim(line));
}

Decision ask_user(PrivateCopy& copy, const std::vector<TreeChange>& files) {
  for (;;) {
    // What was typed for the agent, or what the terminal has answered it, is no answer to this.
    ::tcflush(STDIN_FILENO, TCIFLUSH);
    print_to_stderr("Apply (a), show the diff (d), keep for later (k), or discard? ");
    const std::string answer = read_answer();
    if (answer == "a" || answer == "apply") return Decision::kApply;
    if (answer == "k" || answer == "keep") return Decision::kKeep;
    if (answer == "discard") return Decision::kDiscard;
    if (answer != "d" && answer != "diff") continue;
    for (const TreeChange& change : files) {
      const FilePatch patch = make_patch(copy, change);
      print_to_stderr(patch.binary ? summary_line(change, patch) : printable(patch.text, "\n\t"));
    }
  }
}

}  // namespace

bool review_run(const SessionDir& dir, const std::string& agent, Decision decision, bool keep_session) {
  uint64_t checkpoint = 0;
  bool has_work = false;
  {
    PrivateCopy copy(dir.copy(), Locations::from_environment());
    const Review review = copy.review();
    const std::vector<TreeChange> files = unignored_files(copy, review);
    const std::vector<std::string> commits = find_unapplied_commits(copy, review);
    const std::vector<std::string> ignored = ignored_work(review, files);
    keep_session = keep_session || !ignored.empty();
    if (!files.empty() || !commits.empty()) checkpoint = copy.keep(review);
    copy.release();
    remark(
        fmt::format("{} changed {} file{}{}{}", agent, files.size(), files.size() == 1 ? "" : "s",
                    commits.empty() ? "" : ", and made commits on " + join(commits, ", "),
                    ignored.empty() ? "" : ". What git ignores stays in the copy: " + join(ignored, ", ")));
    for (size_t i = 0; i < std::min(files.size(), kMostFilesListed); ++i)
      print_to_stderr(summary_line(files[i], make_patch(copy, files[i])));
    if (files.size() > kMostFilesListed)
      print_to_stderr(fmt::format("and {} more\n", files.size() - kMostFilesListed));
    // Files that git ignores can be work too, so only a decision gives them up.
    has_work = checkpoint != 0 || !std::ranges::all_of(review.files(), is_in_cache, &TreeChange::path);
    if (decision == Decision::kAsk && has_work) decision = ask_user(copy, files);
  }
  bool applied = true;
  if (decision == Decision::kApply && checkpoint != 0) {
    const ApplyOutcome outcome =
        apply_session(dir, {.at = checkpoint, .commits = true, .skip_ignored = true}, print_to_stderr);
    applied = outcome.exit_code == 0;
    keep_session = keep_session || !outcome.is_whole;
    if (applied) remark("applied. `ironctl undo` takes that back");
  }
  if (decision == Decision::kDiscard || (!keep_session && (decision == Decision::kApply || !has_work))) {
    remove_session(dir);
  } else {
    remark(fmt::format(
        "the copy is kept as {0}. `ironctl run --name {0} {1}` takes it up again, and `ironctl diff {0}` and "
        "`ironctl apply {0} --commits` work on it",
        dir.name(), agent));
  }
  return applied;
}

}  // namespace ironctl::cli
