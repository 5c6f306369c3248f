#pragma once

#include "builder/draft.hpp"
#include "sandbox/root_changes.hpp"
#include "sandbox/root_tool.hpp"
#include "session/session.hpp"

namespace ironctl::builder {

// The layers of earlier steps, by a digest of all that decided them. It lies outside the store, which a build
// touches only at its end.
class StepCache {
 public:
  explicit StepCache(const Locations& locations);
  // Empties it, unless a build is using it.
  static void clear(const Locations& locations);

  // The outer one is whether the step is known, and the inner one whether it changed anything.
  [[nodiscard]] std::optional<std::optional<Layer>> find(const Digest& step) const;
  // Moves the layer in, and returns it at its new place.
  [[nodiscard]] std::optional<Layer> keep(const Digest& step, std::optional<Layer> layer) const;

  // A new name in a directory that goes with this object.
  [[nodiscard]] std::string scratch_path() const;
  [[nodiscard]] std::string mount_path(const std::string& name) const { return path_ + "/mount-" + name; }
  [[nodiscard]] std::string owners_path(const std::string& rootfs_id) const {
    return path_ + "/owners-" + rootfs_id;
  }

 private:
  std::string path_;
  Fd in_use_;
  std::optional<OwnedDir> scratch_;
};

// What the stages of one build share.
struct Workshop {
  SandboxFactory& factory;
  Store store;
  StepCache cache;
  bool uses_cache = true;
  // Builds of other directories have other cache mounts.
  std::string directory;
  // The matches of the policy's deny paths in that.
  std::set<HostPath> denied;
  std::function<void(const std::string&)> say;
};

// A draft, and the sandbox in which its steps run. That boots only for a step which the cache does not have.
class Stage {
 public:
  Stage(Workshop& workshop, Draft start);
  // One that goes on from where this one is.
  [[nodiscard]] std::unique_ptr<Stage> branch() const;

  Draft draft;

  // Stands for all its files.
  [[nodiscard]] const Digest& key() const { return key_; }
  // Adds what `work` changes as a layer. `inputs` is all that decides that, besides the files so far.
  void add_layer(const std::string& description, const std::vector<std::string>& inputs,
                 const std::function<void()>& work);

  struct Program {
    std::vector<std::string> argv;
    std::map<std::string, std::string> variables;
    std::string user;
    std::string directory;
    // By their places, the names of directories that are in no layer.
    std::map<std::string, std::string> caches;

    void visit(auto& field) { field(argv, variables, user, directory, caches); }
  };
  // With its output on stderr. Throws unless it succeeds.
  void run(const Program& program);
  // The same, with its caches as an earlier build has left them, and keeps those for a later one.
  void run_with_lasting_caches(const Program& program);
  // A COPY of a file of items. `owner` and `mode` may be empty.
  void copy_in(const Fd& items, const std::string& destination, const std::string& owner = {},
               const std::string& mode = {});
  // The items of a COPY from this stage, as a file.
  [[nodiscard]] Fd copy_out(const std::vector<std::string>& patterns);
  // It boots again if it is needed.
  void rest() { session_.reset(); }

 private:
  void catch_up();
  Result run_command(Command command);
  void use(const RootTool& tool);

  Workshop& workshop_;
  Digest key_;
  std::unique_ptr<Session> session_;
  std::optional<RootChanges> changes_;
  size_t layers_in_sandbox_ = 0;
  std::set<std::string> caches_in_sandbox_;
};

// A file with no name, on the cache's disk, that has these items.
Fd spool_items(const StepCache& cache, const std::function<void(wire::ItemWriter&)>& write);

}  // namespace ironctl::builder
