#pragma once

#include "base/dockerfile.hpp"
#include "builder/context.hpp"
#include "builder/stage.hpp"

// What each instruction of a Dockerfile does to a stage.
namespace ironctl::builder {

using Variables = std::map<std::string, std::string>;

// Throws, with the cure, for what no build here can do.
void refuse_unsupported(const Dockerfile& file, const Instruction& instruction);

class Interpreter {
 public:
  struct Surroundings {
    Workshop& workshop;
    const Dockerfile& file;
    const Context& context;
    // The values that an ARG takes: those given to the build, and else those from before the first FROM.
    const Variables& given;
    const Variables& global;
    // For COPY --from.
    std::function<Stage&(const std::string&)> stage_named;
  };

  Interpreter(Surroundings around, Stage& stage) : around_(std::move(around)), stage_(stage) {}

  void apply(const Instruction& instruction);

 private:
  [[nodiscard]] Variables variables() const;
  [[nodiscard]] std::string expand(std::string_view word) const;
  [[nodiscard]] std::vector<std::string> expanded_words(const Instruction& instruction) const;
  [[nodiscard]] std::vector<std::string> command_of(const Instruction& instruction) const;
  [[nodiscard]] std::string directory() const;

  void assign(const Instruction& instruction);
  void set_metadata(const Instruction& instruction);
  void set_health_check(const Instruction& instruction);
  void enter_directory(const Instruction& instruction);
  void run(const Instruction& instruction);
  void copy(const Instruction& instruction);
  void copy_from_context(const Instruction& instruction, const std::vector<std::string>& sources,
                         const std::vector<std::string>& how);

  Surroundings around_;
  Stage& stage_;
  Variables arguments_;
  bool has_own_command_ = false;
};

// As a log shows it.
std::string describe(const Instruction& instruction);

}  // namespace ironctl::builder
