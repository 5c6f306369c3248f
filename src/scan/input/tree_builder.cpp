#include "scan/input/tree_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace ironctl::scan {
namespace {

void merge_into(Node& node, const Node& source) {
  if (source.kind != Node::Kind::kMap) throw source.place.error("'<<' takes a mapping or a list of mappings");
  // Keys that are there already win.
  node.members.insert(source.members.begin(), source.members.end());
}

bool same_value(const NodePtr& a, const NodePtr& b) {
  const auto same_member = [](const auto& x, const auto& y) {
    return x.first == y.first && same_value(x.second, y.second);
  };
  return a->kind == b->kind && a->tag == b->tag && a->local_tag == b->local_tag &&
         (!*a || a->value == b->value) &&
         std::equal(a->items.begin(), a->items.end(), b->items.begin(), b->items.end(), same_value) &&
         std::equal(a->members.begin(), a->members.end(), b->members.begin(), b->members.end(), same_member);
}

}  // namespace

void TreeBuilder::count(size_t nodes, size_t height, size_t line) {
  nodes_ += nodes;
  if (open_.size() + height > kMaxDepth)
    throw place(line).error(fmt::format("nesting is deeper than the limit of {} levels", kMaxDepth));
  if (nodes_ > kMaxNodes || aliased_nodes_ > kMaxNodes)
    throw place(line).error(fmt::format("more than the limit of {} nodes, with aliases expanded", kMaxNodes));
  if (aliased_bytes_ > kMaxInputBytes)
    throw place(line).error(fmt::format("aliases expand to more than the limit of {} bytes", kMaxInputBytes));
}

void TreeBuilder::add(Node&& node, size_t line, std::string anchor) {
  const bool opens = node.kind == Node::Kind::kList || node.kind == Node::Kind::kMap;
  count(1, opens ? 1 : 0, line);
  node.place = place(line);
  if (!open_.empty() && open_.back().key) {
    // Cut, as every item below takes a copy.
    node.name = open_.back().key->value.substr(0, 64);
    // A reader looks for the key, and a block starts a line after it.
    node.place = open_.back().key->place;
  } else if (!open_.empty() && open_.back().node->kind == Node::Kind::kList) {
    node.name = open_.back().node->name;
  }
  auto made = std::make_shared<Node>(std::move(node));
  if (opens) {
    open_.push_back({.node = std::move(made), .anchor = std::move(anchor)});
  } else {
    attach({.node = made, .bytes = made->value.size()}, anchor, line);
  }
}

void TreeBuilder::close() {
  Open done = std::move(open_.back());
  open_.pop_back();
  if (done.merged && done.merged->kind == Node::Kind::kList) {
    for (const NodePtr& source : done.merged->items) merge_into(*done.node, *source);
  } else if (done.merged && *done.merged) {
    merge_into(*done.node, *done.merged);
  }
  attach({done.node, done.sum.nodes, done.sum.bytes, done.sum.height + 1}, done.anchor,
         done.node->place.line);
}

void TreeBuilder::alias(const std::string& anchor, size_t line) {
  const auto found = anchors_.find(anchor);
  if (found == anchors_.end())
    throw place(line).error(fmt::format("the alias {} names no anchor that ends before it", quote(anchor)));
  aliased_nodes_ += found->second.nodes;
  aliased_bytes_ += found->second.bytes;
  count(found->second.nodes, found->second.height, line);
  Built built = found->second;
  // A report names a value by the key that uses it, not by the one that holds the anchor.
  if (built.node->kind == Node::Kind::kText && !open_.empty() && open_.back().key) {
    auto copy = std::make_shared<Node>(*built.node);
    copy->name = open_.back().key->value.substr(0, 64);
    copy->place = place(line);
    built.node = copy;
  }
  attach(built, {}, line);
}

void TreeBuilder::attach(const Built& built, const std::string& anchor, size_t line) {
  if (!anchor.empty()) anchors_[anchor] = built;
  if (open_.empty()) {
    root_ = built.node;
    return;
  }
  Open& parent = open_.back();
  parent.sum.nodes += built.nodes;
  parent.sum.bytes += built.bytes;
  parent.sum.height = std::max(parent.sum.height, built.height);
  if (parent.node->kind == Node::Kind::kList) {
    parent.node->items.push_back(built.node);
  } else if (!parent.key) {
    if (built.height > 0)
      throw place(line).error("a key is a list or a mapping. If this is a template, render it first");
    parent.key = built.node;
  } else {
    const NodePtr key = std::exchange(parent.key, nullptr);
    NodePtr& slot = key->plain && key->value == "<<" ? parent.merged : parent.node->members[key->value];
    // Parsers differ in which of the two they keep, which matters only if the values differ.
    if (slot && !same_value(slot, built.node))
      throw key->place.error(
          fmt::format("duplicate key {}, with another value. Keep one", quote(key->value)));
    if (!slot) slot = built.node;
  }
}

NodePtr TreeBuilder::take_document() {
  anchors_ = decltype(anchors_)();
  nodes_ = 0;
  return std::exchange(root_, nullptr);
}

}  // namespace ironctl::scan
