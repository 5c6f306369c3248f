#include "builder/recipe.hpp"

#include "base/text.hpp"

namespace ironctl::builder {
namespace {

constexpr size_t kMostStages = 256;
// That of an error which names its line already.
constexpr int kHasLine = -17;

Variables platform_arguments() {
  const Platform platform = Platform::of_this_machine();
  Variables arguments;
  for (const std::string side : {"BUILD", "TARGET"}) {
    arguments[side + "PLATFORM"] = platform.os + "/" + platform.architecture;
    arguments[side + "OS"] = platform.os;
    arguments[side + "ARCH"] = platform.architecture;
    arguments[side + "VARIANT"] = "";
  }
  return arguments;
}

}  // namespace

Recipe::Recipe(Workshop& workshop, std::string_view dockerfile, std::string name, Context context,
               Variables arguments)
    : workshop_(workshop),
      name_(std::move(name)),
      file_(Dockerfile::parse(dockerfile, name_)),
      context_(std::move(context)),
      given_(std::move(arguments)),
      global_(platform_arguments()) {
  if (file_.stages.size() > kMostStages)
    throw Error(fmt::format("{} has more than the limit of {} stages", name_, kMostStages));
  std::vector<Instruction> all = file_.global_args;
  for (const BuildStage& stage : file_.stages) {
    all.push_back(stage.from);
    all.insert(all.end(), stage.steps.begin(), stage.steps.end());
  }
  Variables unused = given_;
  for (size_t i = 0; i < all.size(); ++i) {
    try {
      refuse_unsupported(file_, all[i]);
      if (const auto platform = all[i].flag("platform");
          platform && !Platform::parse(expand_globally(*platform)).same_family(Platform::of_this_machine()))
        throw Error("only this machine's platform can be built for: " + Platform::of_this_machine().text());
      if (all[i].keyword != "ARG") continue;
      for (const auto& [argument, value] : file_.assignments(all[i])) {
        unused.erase(argument);
        if (i < file_.global_args.size() && (value || given_.contains(argument)))
          global_[argument] = given_.contains(argument) ? given_.at(argument) : expand_globally(*value);
      }
    } catch (const Error& error) {
      throw at(all[i], error);
    }
  }
  for (const auto& argument : unused) workshop_.say("ironctl: no ARG takes the argument " + argument.first);
}

Error Recipe::at(const Instruction& instruction, const Error& error) const {
  return error.code() == kHasLine
             ? error
             : Error(fmt::format("{}:{}: {}", name_, instruction.line, error.what()), kHasLine);
}

std::string Recipe::expand_globally(std::string_view word) const {
  return file_.expand(word, [&](std::string_view name) {
    const auto found = global_.find(std::string(name));
    return found == global_.end() ? std::nullopt : std::optional(found->second);
  });
}

std::optional<size_t> Recipe::find_stage(const std::string& name, size_t end) const {
  while (end-- > 0) {
    if (!name.empty() && (file_.stages[end].name == to_lower(name) || to_integer(name) == end)) return end;
  }
  return std::nullopt;
}

Stage& Recipe::build(const std::string& target) {
  const std::optional<size_t> index =
      target.empty() ? file_.stages.size() - 1 : find_stage(target, file_.stages.size());
  if (!index) throw Error(fmt::format("{} has no stage {}", name_, quote(target)));
  return build_stage(*index);
}

std::unique_ptr<Stage> Recipe::stage_on_image(const std::string& name) {
  if (name == kHostImage)
    throw Error("the image host is this machine's own /usr, and nothing can be built on it");
  if (name == kScratchImage) return std::make_unique<Stage>(workshop_, Draft::on_scratch());
  if (name == kBuiltinImage) return std::make_unique<Stage>(workshop_, Draft::on_builtin());
  if (!find_image(workshop_.store, name)) {
    if (workshop_.factory.policy().pull_missing) workshop_.say("--> pulling " + name);
    std::ignore = workshop_.factory.open_image(name);
  }
  return std::make_unique<Stage>(workshop_,
                                 Draft::on(workshop_.store, find_image(workshop_.store, name).value()));
}

std::unique_ptr<Stage> Recipe::start_stage(size_t index) {
  const std::string base = expand_globally(file_.stages[index].base);
  const std::optional<size_t> earlier = to_integer(base) ? std::nullopt : find_stage(base, index);
  if (earlier) build_stage(*earlier).rest();
  std::unique_ptr<Stage> stage = earlier ? build_stage(*earlier).branch() : stage_on_image(base);
  if (!member(stage->draft.settings(), "OnBuild").empty())
    throw Error(base + " has ONBUILD instructions, which are not supported");
  if (!stage->draft.variables().contains("PATH"))
    stage->draft.set_variable("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  return stage;
}

Stage& Recipe::build_stage(size_t index) {
  if (built_.contains(index)) return *built_.at(index);
  const BuildStage& written = file_.stages[index];
  const auto stage_named = [&](const std::string& name) -> Stage& {
    if (const std::optional<size_t> earlier = find_stage(name, index)) return build_stage(*earlier);
    if (find_stage(name, file_.stages.size()))
      throw Error(fmt::format("the stage {} does not come before this one", quote(name)));
    if (!images_.contains(name)) images_[name] = stage_on_image(name);
    return *images_.at(name);
  };
  const Instruction* current = &written.from;
  const auto announce = [&](size_t step) {
    workshop_.say(
        fmt::format("{}STEP {}/{}: {}",
                    file_.stages.size() == 1 ? "" : fmt::format("[{}/{}] ", index + 1, file_.stages.size()),
                    step + 1, written.steps.size() + 1, describe(*current)));
  };
  try {
    // First, so that the log reads in order.
    for (const Instruction& step : written.steps) {
      if (const auto earlier = find_stage(step.flag("from").value_or(""), index)) build_stage(*earlier);
    }
    std::unique_ptr<Stage> stage = start_stage(index);
    announce(0);
    Interpreter interpreter({workshop_, file_, context_, given_, global_, stage_named}, *stage);
    for (size_t step = 0; step < written.steps.size(); ++step) {
      current = &written.steps[step];
      announce(step + 1);
      interpreter.apply(*current);
    }
    return *(built_[index] = std::move(stage));
  } catch (const Error& error) {
    throw at(*current, error);
  }
}

}  // namespace ironctl::builder
