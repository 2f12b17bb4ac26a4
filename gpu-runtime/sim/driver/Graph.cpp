//===- Graph.cpp - Work that is checked now and runs later ----------------===//

#include "driver/Device.h"

#include <algorithm>
#include <map>

namespace raddle::sim {

CUgraphNode Graph::add(Device &device,
                       std::span<const CUgraphNode> dependencies,
                       Operation operation) {
  size_t depth = 0;
  for (CUgraphNode dependency : dependencies)
    depth = std::max(depth, at(dependency).depth + 1);
  auto handle = reinterpret_cast<CUgraphNode>(device.lastGraphNode += 16);
  nodes.push_back({handle,
                   {dependencies.begin(), dependencies.end()},
                   depth,
                   std::move(operation)});
  return handle;
}

void Graph::addEdge(CUgraphNode from, CUgraphNode to, bool isProgrammatic) {
  Node &node = at(to);
  requireValid(std::ranges::count(node.dependencies, from) == 0,
               "the edge exists already");
  std::map<CUgraphNode, size_t> depths;
  std::vector<std::pair<CUgraphNode, size_t>> pending = {
      {to, at(from).depth + 1}};
  while (!pending.empty()) {
    auto [handle, depth] = pending.back();
    pending.pop_back();
    requireValid(handle != from, "the edge would close a cycle");
    if (depth <= std::max(at(handle).depth, depths[handle]))
      continue;
    depths[handle] = depth;
    for (const Node &later : nodes)
      if (std::ranges::count(later.dependencies, handle) != 0)
        pending.emplace_back(later.handle, depth + 1);
  }
  for (auto [handle, depth] : depths)
    at(handle).depth = std::max(at(handle).depth, depth);
  node.mayOverlap = isProgrammatic && node.dependencies.empty();
  node.dependencies.push_back(from);
}

Graph::Node &Graph::at(CUgraphNode handle) {
  auto found = std::ranges::lower_bound(nodes, handle, {}, &Node::handle);
  requireValid(found != nodes.end() && found->handle == handle,
               "the node is not in this graph");
  return *found;
}

void Graph::noteHostAddress(uint64_t address) {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0)
    return;
  void *lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  if (address - reinterpret_cast<uintptr_t>(lowest) < bytes)
    stackUses.push_back({std::this_thread::get_id(), address});
}

void Graph::requireLiveFrames(const void *top) const {
  for (auto [thread, address] : stackUses)
    if (thread == std::this_thread::get_id() &&
        address < reinterpret_cast<uintptr_t>(top))
      throw Error(CUDA_ERROR_INVALID_VALUE,
                  concat("a captured copy uses ", Hex{address},
                         " at each launch, but that is in the stack frame of a "
                         "function that has returned"));
}

} // namespace raddle::sim
