#include "builder/devcontainer.hpp"

#include "base/text.hpp"
#include "builder/features.hpp"

namespace ironctl::builder {
namespace {

constexpr std::array kCreateCommands{"onCreateCommand", "updateContentCommand", "postCreateCommand"};
constexpr std::array kUnobeyedKeys{
    "initializeCommand", "mounts",  "workspaceMount", "runArgs",    "privileged",       "capAdd",
    "securityOpt",       "appPort", "forwardPorts",   "entrypoint", "postStartCommand", "postAttachCommand"};
constexpr const char* kFeaturePlace = "/.ironctl-cache/feature";
constexpr const char* kProjectCache = "project";

// The user's home is read from the image, where the feature runs.
constexpr const char* kInstallFeature = R"sh(home() { while IFS=: read -r name _ id _ _ home _; do
  if [ "$name" = "$1" ] || [ "$id" = "$1" ]; then echo "$home"; break; fi; done </etc/passwd; }
export _REMOTE_USER_HOME="$(home "$_REMOTE_USER")" _CONTAINER_USER_HOME="$(home "$_CONTAINER_USER")"
chmod +x install.sh && ./install.sh)sh";

class Devcontainer {
 public:
  Devcontainer(Workshop& workshop, const std::string& directory)
      : workshop_(workshop),
        project_(directory, workshop.denied),
        project_name_(HostPath(real_path(directory)).name()) {
    for (const char* name : {".devcontainer/devcontainer.json", ".devcontainer.json"}) {
      const std::optional<std::string> text = name_.empty() ? project_.read(name) : std::nullopt;
      if (!text) continue;
      name_ = name;
      try {
        settings_ = parse_typed_json(*text);
      } catch (const Error& error) {
        throw error.within(name_);
      }
    }
    if (name_.empty())
      throw Error(fmt::format("{} has no .devcontainer/devcontainer.json or .devcontainer.json", directory));
    folder_ = absolute_path("..", "/" + name_);
    workspace_ = "/workspaces/" + project_name_;
    if (const std::string chosen = text_member(settings_, "workspaceFolder"); !chosen.empty())
      workspace_ = absolute_path(substitute(chosen), "/");
  }

  Draft build(Variables arguments, const std::string& target) {
    if (settings_.contains("dockerComposeFile"))
      throw Error(name_ + " uses Compose, which is not supported. Build the service's Dockerfile with -f");
    say_what_is_left_out(settings_, name_);
    const Json& build = member(settings_, "build");
    if (!member(build, "options").is_null()) left_out_.insert("build.options of " + name_);
    for (const auto& [name, value] : member(build, "args").items()) arguments.emplace(name, text_of(value));
    Recipe recipe = make_recipe(build, std::move(arguments));
    const std::vector<Feature> features = gather_features(workshop_, settings_, project_, folder_);
    stage_ = &recipe.build(target.empty() ? text_member(build, "target") : target);

    choose_users();
    for (const Feature& feature : features) install(feature);
    set_variables(member(settings_, "containerEnv"));
    set_variables(member(settings_, "remoteEnv"));
    std::vector<Json> commands;
    for (const char* key : kCreateCommands) {
      for (const Feature& feature : features) commands.push_back(member(feature.description, key));
      commands.push_back(member(settings_, key));
    }
    create(commands);
    if (!left_out_.empty())
      workshop_.say("ironctl: left out: " + join({left_out_.begin(), left_out_.end()}, ", "));
    return stage_->draft;
  }

 private:
  void say_what_is_left_out(const Json& settings, const std::string& where) {
    for (const char* key : kUnobeyedKeys) {
      if (!member(settings, key).is_null()) left_out_.insert(fmt::format("{} of {}", key, where));
    }
  }

  [[nodiscard]] std::optional<std::string> value_of(const std::string& variable) {
    const std::string kind = variable.substr(0, variable.find(':'));
    const std::string rest = variable.substr(std::min(kind.size() + 1, variable.size()));
    const std::string name = rest.substr(0, rest.find(':'));
    const std::string fallback = rest.substr(std::min(name.size() + 1, rest.size()));
    if (kind == "localEnv" || kind == "env") {
      left_out_.insert("localEnv:" + name);
      return fallback;
    }
    if (kind == "localWorkspaceFolder" || kind == "containerWorkspaceFolder") return workspace_;
    if (kind.ends_with("WorkspaceFolderBasename") || kind == "devcontainerId") return project_name_;
    const Variables known = stage_ == nullptr ? Variables() : stage_->draft.variables();
    if (kind == "containerEnv") return known.contains(name) ? known.at(name) : fallback;
    // As in a feature's "PATH": "/opt/a/bin:${PATH}".
    return known.contains(variable) ? std::optional(known.at(variable)) : std::nullopt;
  }

  [[nodiscard]] std::string substitute(std::string text) {
    for (size_t start = 0; (start = text.find("${", start)) != std::string::npos;) {
      const size_t end = text.find('}', start);
      const std::optional<std::string> value =
          end == std::string::npos ? std::nullopt : value_of(text.substr(start + 2, end - start - 2));
      if (value) text.replace(start, end + 1 - start, *value);
      start += value ? value->size() : 2;
      if (text.size() > kMiB) throw Error(name_ + " has a value of more than the limit of 1 MiB");
    }
    return text;
  }

  [[nodiscard]] std::string text_of(const Json& value) {
    return substitute(value.is_string() ? value.get<std::string>() : dump_json(value));
  }

  Recipe make_recipe(const Json& build, Variables arguments) {
    std::string file = text_member(build, "dockerfile");
    if (file.empty()) file = text_member(settings_, "dockerFile");
    if (file.empty()) {
      const std::string image = substitute(text_member(settings_, "image"));
      if (image.empty()) throw Error(name_ + " has neither image nor build.dockerfile");
      std::ignore = Reference::parse(image);
      return {workshop_, "FROM " + image, name_, Context(project_.locate(folder_)), {}};
    }
    const std::string path = absolute_path(substitute(file), folder_);
    const std::optional<std::string> text = project_.read(path);
    if (!text) throw Error(fmt::format("{} names {}, which is no file of the project", name_, quote(file)));
    const std::string context = text_member(build, "context") + text_member(settings_, "context");
    return {workshop_, *text, path.substr(1),
            Context::for_dockerfile(project_.locate(absolute_path(substitute(context), folder_)),
                                    project_.locate(path), workshop_.denied),
            std::move(arguments)};
  }

  void choose_users() {
    Json& image = stage_->draft.settings();
    if (const std::string user = text_member(settings_, "containerUser"); !user.empty())
      image["User"] = substitute(user);
    container_user_ = text_member(image, "User").empty() ? "root" : text_member(image, "User");
    remote_user_ = container_user_;
    Json layers = Json::parse(text_member(member(image, "Labels"), "devcontainer.metadata"), nullptr, false);
    if (!layers.is_array()) layers = Json::array();
    layers.push_back(settings_);
    for (const Json& layer : layers) {
      if (const std::string user = text_member(layer, "remoteUser"); !user.empty())
        remote_user_ = substitute(user);
    }
  }

  void set_variables(const Json& variables) {
    for (const auto& [name, value] : variables.items()) {
      if (!value.is_null()) stage_->draft.set_variable(name, text_of(value));
    }
  }

  void install(const Feature& feature) {
    workshop_.say("FEATURE " + feature.reference);
    say_what_is_left_out(feature.description, feature.reference);
    set_variables(member(feature.description, "containerEnv"));
    const Fd files = spool_items(workshop_.cache, [&](wire::ItemWriter& out) {
      Context(feature.directory, workshop_.denied).write_items("/", out);
    });
    const std::string digest = digest_of_items(files).hex();
    Stage::Program program{{"/bin/sh", "-c", kInstallFeature},
                           stage_->draft.variables(),
                           "0:0",
                           fmt::format("{}-{}", kFeaturePlace, digest)};
    for (const auto& [name, value] : feature.options) program.variables[name] = substitute(value);
    program.variables["_REMOTE_USER"] = remote_user_;
    program.variables["_CONTAINER_USER"] = container_user_;
    try {
      stage_->add_layer("feature " + feature.reference, {"FEATURE", wire::encode(program)}, [&] {
        stage_->copy_in(files, program.directory + "/", "0:0");
        stage_->run(program);
      });
    } catch (const Error& error) {
      throw error.within("the feature " + quote(feature.reference));
    }
  }

  // A command is a line for sh, a list of words, or an object of several.
  void add_programs(const Json& command, std::vector<Stage::Program>& programs) {
    Stage::Program program{
        {}, stage_->draft.variables(), remote_user_, workspace_, {{workspace_, kProjectCache}}};
    if (command.is_string()) program.argv = {"/bin/sh", "-c", substitute(command)};
    for (const Json& part : command.is_structured() ? command : Json::array())
      command.is_array() ? program.argv.push_back(text_of(part)) : add_programs(part, programs);
    if (!program.argv.empty()) programs.push_back(std::move(program));
  }

  // They see a copy of the project, which does not become part of the image.
  void create(const std::vector<Json>& commands) {
    std::vector<Stage::Program> programs;
    for (const Json& command : commands) add_programs(command, programs);
    if (programs.empty()) return;
    workshop_.say("CREATE COMMANDS");
    const Fd files =
        spool_items(workshop_.cache, [&](wire::ItemWriter& out) { project_.write_items("/", out); });
    stage_->add_layer(
        "the create commands", {"CREATE", digest_of_items(files).hex(), wire::encode(programs)}, [&] {
          stage_->copy_in(files, fmt::format("{}/{}/", wire::kCacheMounts, kProjectCache), remote_user_);
          for (const Stage::Program& program : programs) {
            workshop_.say("--> " + join(program.argv, " "));
            stage_->run(program);
          }
        });
  }

  Workshop& workshop_;
  Context project_;
  std::string project_name_;
  std::string name_;
  Json settings_;
  std::string folder_;
  std::string workspace_;
  std::string container_user_;
  std::string remote_user_;
  std::set<std::string> left_out_;
  Stage* stage_ = nullptr;
};

}  // namespace

Draft build_devcontainer(Workshop& workshop, const std::string& project, Variables arguments,
                         const std::string& target) {
  return Devcontainer(workshop, project).build(std::move(arguments), target);
}

}  // namespace ironctl::builder
