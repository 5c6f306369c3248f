#pragma once

#include "builder/instructions.hpp"

namespace ironctl::builder {

// A Dockerfile with its context and arguments.
class Recipe {
 public:
  // Throws, with the line, for what cannot be built. Nothing has run by then.
  Recipe(Workshop& workshop, std::string_view dockerfile, std::string name, Context context,
         Variables arguments);

  // Builds that stage, or with no name the last, and those that it needs. The stage lasts as long as this.
  Stage& build(const std::string& target);

 private:
  [[nodiscard]] Error at(const Instruction& instruction, const Error& error) const;
  [[nodiscard]] std::string expand_globally(std::string_view word) const;
  // Among those before `end`.
  [[nodiscard]] std::optional<size_t> find_stage(const std::string& name, size_t end) const;
  Stage& build_stage(size_t index);
  std::unique_ptr<Stage> start_stage(size_t index);
  std::unique_ptr<Stage> stage_on_image(const std::string& name);

  Workshop& workshop_;
  std::string name_;
  Dockerfile file_;
  Context context_;
  Variables given_;
  Variables global_;
  std::map<size_t, std::unique_ptr<Stage>> built_;
  std::map<std::string, std::unique_ptr<Stage>> images_;
};

}  // namespace ironctl::builder
