#include "builder/stage.hpp"

#include <sys/file.h>
#include <unistd.h>

#include "base/relay.hpp"
#include "base/text.hpp"
#include "image/unpack/digest.hpp"

namespace ironctl::builder {
namespace {

std::string step_cache_path(const Locations& locations) {
  return locations.cache + "/build-v1";
}

Fd nameless_file(const StepCache& cache) {
  const std::string path = cache.scratch_path();
  Fd file = open_at(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL);
  ::unlink(path.c_str());
  return file;
}

}  // namespace

StepCache::StepCache(const Locations& locations) : path_(step_cache_path(locations)) {
  make_private_dir(locations.cache);
  make_dirs(path_);
  in_use_ = open_dir(path_);
  lock_file(in_use_, LOCK_SH);
  sweep_owned_dirs(path_ + "/scratch");
  scratch_.emplace(path_ + "/scratch", "");
}

void StepCache::clear(const Locations& locations) {
  const Fd directory = open_if_exists(AT_FDCWD, step_cache_path(locations), O_RDONLY | O_DIRECTORY);
  if (!directory || !lock_file(directory, LOCK_EX | LOCK_NB)) return;
  for (const std::string& name : list_dir(directory.get())) remove_tree(directory.get(), name);
}

std::optional<std::optional<Layer>> StepCache::find(const Digest& step) const {
  const std::string known = try_read_file(path_ + "/step-" + step.hex()).value_or("");
  if (known == "-") return std::optional<Layer>();
  if (known.empty() || !exists(path_ + "/" + known)) return std::nullopt;
  return Layer::of_tar(path_ + "/" + known, Digest::from_hex(known));
}

std::optional<Layer> StepCache::keep(const Digest& step, std::optional<Layer> layer) const {
  if (layer) {
    // Or after a power cut the cache could give an empty layer.
    check(::fdatasync(open_at(AT_FDCWD, layer->path, O_RDONLY).get()), "flush the layer");
    const std::string place = path_ + "/" + layer->stored.digest.hex();
    check(::rename(std::exchange(layer->path, place).c_str(), place.c_str()), "keep the layer");
  }
  replace_file(path_ + "/step-" + step.hex(), layer ? layer->stored.digest.hex() : "-");
  return layer;
}

std::string StepCache::scratch_path() const {
  return scratch_.value().path() + "/" + random_hex(6);
}

Fd spool_items(const StepCache& cache, const std::function<void(wire::ItemWriter&)>& write) {
  Fd file = nameless_file(cache);
  wire::ItemWriter out(file.get());
  write(out);
  out.finish();
  return file;
}

Stage::Stage(Workshop& workshop, Draft start)
    : draft(std::move(start)),
      workshop_(workshop),
      key_(digest_of(draft.rootfs_id + wire::encode(workshop.factory.policy().env))) {}

std::unique_ptr<Stage> Stage::branch() const {
  auto next = std::make_unique<Stage>(workshop_, draft);
  next->key_ = key_;
  return next;
}

void Stage::add_layer(const std::string& description, const std::vector<std::string>& inputs,
                      const std::function<void()>& work) {
  const Digest step = digest_of(key_.hex() + wire::encode(inputs));
  std::optional<std::optional<Layer>> layer =
      workshop_.uses_cache ? workshop_.cache.find(step) : std::nullopt;
  if (layer) {
    workshop_.say("--> cached");
  } else {
    catch_up();
    work();
    LayerWriter writer(workshop_.cache.scratch_path());
    use({.words = {"changes", "since-mark"}, .read_output = [&](int fd) {
           changes_->read(fd,
                          [&](const wire::TreeItem& item, wire::ItemReader& in) { writer.add(item, in); });
         }});
    layer = workshop_.cache.keep(step, writer.finish());
    layers_in_sandbox_ += *layer ? 1 : 0;
  }
  draft.add_step(description, *layer);
  // Also by what the step gave, since to run it again may give something else.
  key_ = digest_of(step.hex() + (*layer ? (*layer)->stored.digest.hex() : ""));
}

void Stage::catch_up() {
  if (session_ && layers_in_sandbox_ == draft.layers.size()) return;
  if (!session_) {
    SandboxFactory& factory = workshop_.factory;
    const Image image =
        draft.base == kScratchImage ? open_scratch(workshop_.store) : factory.open_image(draft.base);
    if (HostPath(image.rootfs).name() != draft.rootfs_id)
      throw Error(fmt::format("the image {} was replaced during the build. Build again", draft.base));
    session_ =
        std::make_unique<Session>(boot_sandbox([&] { return factory.boot(image, {.builds = true}); }, {}),
                                  Session::Options{.state = factory.locations().state});
    layers_in_sandbox_ = draft.base_layers;
    caches_in_sandbox_.clear();
    const auto owners = lost_owners(std::span(draft.layers).first(draft.base_layers),
                                    workshop_.cache.owners_path(draft.rootfs_id));
    const auto write_owners = [&](int fd) {
      wire::ItemWriter out(fd);
      for (const auto& [path, item] : owners) out.add(item);
      out.finish();
    };
    if (!owners.empty()) use({.words = {"load"}, .write_input = write_owners});
  }
  for (; layers_in_sandbox_ < draft.layers.size(); ++layers_in_sandbox_)
    use({.words = {"load"},
         .write_input = [&](int fd) { write_layer_items(draft.layers[layers_in_sandbox_].path, fd); }});
  changes_.emplace(RootBase::of(session_->sandbox().plan()));
  use({.words = {"changes", "mark"}, .read_output = [&](int fd) {
         changes_->read(fd, [](const wire::TreeItem& /*item*/, wire::ItemReader& /*in*/) {});
       }});
}

Result Stage::run_command(Command command) {
  try {
    for (const Session::Id id = session_->start(std::move(command));;) {
      Poller poller;
      session_->watch(poller);
      poller.wait();
      if (std::optional<Result> result = session_->take_result(id)) return std::move(*result);
    }
  } catch (const Error&) {
    // So that its pipes close.
    session_.reset();
    throw;
  }
}

void Stage::use(const RootTool& tool) {
  tool.run_by([this](Command command) { return run_command(std::move(command)); });
}

void Stage::run(const Program& program) {
  OutputRelay output(STDERR_FILENO, "to stderr");
  Command command{.argv = {wire::kInitPath, "step", program.user, program.directory},
                  .timeout = workshop_.factory.policy().timeout,
                  .out = output.take_pipe(),
                  .cwd = "/",
                  .variables = program.variables};
  for (const auto& [place, name] : program.caches) command.argv.push_back(fmt::format("{}={}", place, name));
  command.argv.emplace_back("--");
  command.argv.insert(command.argv.end(), program.argv.begin(), program.argv.end());
  const Result result = run_command(std::move(command));
  output.finish();
  for (const std::string& note : result.notes) workshop_.say("ironctl: " + note);
  if (result.exit_code != 0) throw Error(fmt::format("the command ended with code {}", result.exit_code));
}

void Stage::run_with_lasting_caches(const Program& program) {
  const auto place_of = [](const std::string& name) {
    return fmt::format("{}/{}/", wire::kCacheMounts, name);
  };
  for (const auto& [target, name] : program.caches) {
    if (!caches_in_sandbox_.insert(name).second || !workshop_.uses_cache) continue;
    if (const Fd kept = open_if_exists(AT_FDCWD, workshop_.cache.mount_path(name), O_RDONLY))
      copy_in(kept, place_of(name));
  }
  run(program);
  for (const auto& [target, name] : program.caches) {
    const Fd items = copy_out({place_of(name)});
    ::lseek(items.get(), 0, SEEK_SET);
    replace_file(workshop_.cache.mount_path(name), 0600, [&](const Fd& file) {
      copy_content(items, file, "the cache mount");
      check(::fdatasync(file.get()), "flush the cache mount");
    });
  }
}

void Stage::copy_in(const Fd& items, const std::string& destination, const std::string& owner,
                    const std::string& mode) {
  use({.words = {"load", destination, owner, mode}, .write_input = [&](int fd) {
         FileSource bytes(items.get(), 0, status_of(items).st_size);
         ObservedSource(bytes, [&](std::string_view piece) { write_all(fd, piece, "the sources"); }).drain();
       }});
}

Fd Stage::copy_out(const std::vector<std::string>& patterns) {
  catch_up();
  return spool_items(workshop_.cache, [&](wire::ItemWriter& out) {
    RootTool tool{
        .words = {"sources"}, .read_output = [&](int fd) {
          const UnpackLimits limits;
          wire::ItemReader in(fd);
          uint64_t bytes = 0;
          while (const std::optional<wire::TreeItem> item = in.next()) {
            limits.check_bytes(bytes += std::min(item->size, limits.bytes) + wire::encode(*item).size());
            out.add(*item);
            in.read_content([&](std::string_view piece) { out.add_content(piece); });
          }
        }};
    tool.words.insert(tool.words.end(), patterns.begin(), patterns.end());
    use(tool);
  });
}

}  // namespace ironctl::builder
