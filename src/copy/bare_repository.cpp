#include "copy/bare_repository.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "workspace/git_files.hpp"

namespace ironctl {
namespace {

std::string scratch_in(const CheckpointStore& store) {
  std::string path = store.directory() + "/scratch";
  make_dirs(path);
  sweep_owned_dirs(path);
  return path;
}

}  // namespace

BareRepository::BareRepository(const CheckpointStore& store, const std::vector<std::string>& ids, bool sha256)
    : directory_(scratch_in(store), "git-") {
  for (const char* name : {"/objects/info", "/refs"}) make_dirs(path() + name);
  write_file(path() + "/HEAD", "ref: refs/heads/none\n");
  write_file(path() + "/config", fmt::format("[core]\nrepositoryformatversion = 1\nbare = "
                                             "true\n[transfer]\nfsckObjects = true\nunpackLimit = 1\n"
                                             "[gc]\nauto = 0\n[maintenance]\nauto = false\n{}",
                                             sha256 ? "[extensions]\nobjectformat = sha256\n" : ""));
  std::string refs;
  for (size_t i = 0; i < ids.size(); ++i) refs += fmt::format("{} refs/known/{:09}\n", ids[i], i);
  write_file(path() + "/packed-refs", refs);
}

void BareRepository::take_shallow_roots(const TreePlace& place, const RelPath& git_dir) const {
  if (const auto roots = read_plain_file(place.open_directory(git_dir).get(), "shallow", kMiB))
    write_file(path() + "/shallow", *roots);
}

void BareRepository::borrow_objects(const TreePlace& place, const RelPath& git_dir) const {
  const std::string objects = place.host_path(git_dir / "objects");
  if (contains(objects, "\n") || !place.open_directory(git_dir / "objects")) return;
  write_file(path() + "/objects/info/alternates", objects + "\n");
  take_shallow_roots(place, git_dir);
}

void BareRepository::take_objects(const TreePlace& place, const RelPath& git_dir) const {
  for_each_object(place, git_dir, [&](int /*directory*/, const RelPath& object) {
    const std::string group = fmt::format("{}/objects/{}", path(), name_of(object.parent()));
    const std::string target = group + "/" + name_of(object);
    make_dirs(group);
    // By descriptor, since a command could put a symlink in its place.
    const Fd file = place.open_file(object);
    if (file && ::linkat(AT_FDCWD, path_of(file).c_str(), AT_FDCWD, target.c_str(), AT_SYMLINK_FOLLOW) < 0)
      copy_content(file, open_at(AT_FDCWD, target, O_WRONLY | O_CREAT | O_EXCL), object.str());
  });
  take_shallow_roots(place, git_dir);
}

void BareRepository::fetch(const BareRepository& from, const std::vector<std::string>& ids) const {
  ProgramOutput output = git(
      {"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", from.path(), "refs/known/*:refs/new/*"});
  // git passes over a ref that is broken, or that needs more than a shallow repository has.
  const std::string fetched = git({"for-each-ref", "--format=%(objectname)", "refs/new"}).out;
  for (const std::string& id : ids) {
    if (output.exit_code == 0 && contains(fetched, id)) continue;
    throw Error(fmt::format(
        "git does not accept the commits, and nothing was applied. Repair them in the session, or leave out "
        "--commits: {}",
        printable(trim(output.err).substr(0, 2000))));
  }
}

ProgramOutput BareRepository::git(std::vector<std::string> words) const {
  const std::optional<std::string> program = find_system_program("git");
  if (!program)
    throw Error("commits are carried by the system's git, and there is none. Install git", ENOENT);
  words.insert(words.begin(), {*program, "-C", path(), "--git-dir=."});
  ProgramRun run{.argv = std::move(words),
                 .extra_environment = {"PATH=/usr/bin:/bin", "HOME=" + path(), "XDG_CONFIG_HOME=" + path(),
                                       "GIT_CONFIG_NOSYSTEM=1"},
                 .timeout = std::chrono::minutes(10)};
  for (const std::string& variable : own_environment()) {
    if (variable.starts_with("GIT_")) run.withheld_variables.push_back(variable_name(variable));
  }
  return run_program(run);
}

bool BareRepository::is_ancestor(const std::string& older, const std::string& newer) const {
  return git({"merge-base", "--is-ancestor", older, newer}).exit_code == 0;
}

bool BareRepository::reaches(const std::string& id, std::vector<std::string> more) const {
  more.insert(more.begin(), {"rev-list", "--max-count=1", id, "--not", "--glob=refs/known/*"});
  const ProgramOutput output = git(std::move(more));
  return output.exit_code == 0 && output.out.empty();
}

}  // namespace ironctl
