#pragma once

#include <unordered_map>

#include "scan/input/node.hpp"

namespace ironctl::scan {

constexpr size_t kMaxDepth = 200;
// For each document, and again for what all the aliases of a file add.
constexpr size_t kMaxNodes = 1'000'000;
constexpr size_t kMaxInputBytes = size_t{64} << 20;

// Makes Nodes of a parser's events, applying merge keys and the limits.
class TreeBuilder {
 public:
  explicit TreeBuilder(const std::string& file) : file_(std::make_shared<const std::string>(file)) {}

  [[nodiscard]] Place place(size_t line) const { return {file_, line}; }

  // A scalar is complete. A list or a mapping takes what follows, until close().
  void add(Node&& node, size_t line, std::string anchor = {});
  void close();
  void alias(const std::string& anchor, size_t line);
  NodePtr take_document();

 private:
  // The sizes are those with aliases expanded.
  struct Built {
    NodePtr node;
    size_t nodes = 1;
    size_t bytes = 0;
    size_t height = 0;
  };
  struct Open {
    std::shared_ptr<Node> node;
    std::string anchor;
    Built sum;
    NodePtr key;
    NodePtr merged;
  };

  void count(size_t nodes, size_t height, size_t line);
  void attach(const Built& built, const std::string& anchor, size_t line);

  std::shared_ptr<const std::string> file_;
  std::vector<Open> open_;
  std::unordered_map<std::string, Built> anchors_;
  NodePtr root_;
  size_t nodes_ = 0;
  size_t aliased_nodes_ = 0;
  size_t aliased_bytes_ = 0;
};

}  // namespace ironctl::scan
