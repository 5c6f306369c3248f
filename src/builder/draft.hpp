#pragma once

#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "builder/layer.hpp"

namespace ironctl::builder {

// An image in the making: a base, and what has been put on it.
struct Draft {
  // As a sandbox is asked for it, and the name of its rootfs in the store.
  std::string base;
  std::string rootfs_id;
  Json config;
  std::vector<Layer> layers;
  size_t base_layers = 0;

  static Draft on_scratch();
  static Draft on_builtin();
  static Draft on(const Store& store, const ImageRecord& image);

  // The part of the config that is about running it.
  Json& settings() { return config["config"]; }
  [[nodiscard]] std::map<std::string, std::string> variables() const;
  void set_variable(const std::string& name, const std::string& value);
  void add_step(const std::string& description, const std::optional<Layer>& layer = std::nullopt);

  // Stores it whole, or not at all. It is unpacked when it is first run.
  [[nodiscard]] ImageRecord publish(const Store& store, const std::string& name) const;
};

}  // namespace ironctl::builder
