//===- GraphApi.cpp - Graphs of kernel nodes ------------------------------===//

#include "driver/Device.h"

#include <algorithm>
#include <span>

using namespace raddle::sim;

static PreparedLaunch prepareNode(Device &device,
                                  const CUDA_KERNEL_NODE_PARAMS *pointer) {
  const CUDA_KERNEL_NODE_PARAMS &node = required(pointer, "nodeParams");
  return prepareLaunch(
      device, node.func,
      {.grid = {node.gridDimX, node.gridDimY, node.gridDimZ},
       .block = {node.blockDimX, node.blockDimY, node.blockDimZ},
       .dynamicSharedBytes = node.sharedMemBytes},
      node.kernelParams, node.extra);
}

static Graph::Node &findNode(Graph &graph, CUgraphNode handle) {
  auto found =
      std::ranges::lower_bound(graph.nodes, handle, {}, &Graph::Node::handle);
  requireValid(found != graph.nodes.end() && found->handle == handle,
               "the node is not in this graph");
  return *found;
}

extern "C" {

CUresult cuGraphCreate(CUgraph *handle, unsigned flags) {
  return enter([&](Device &device) {
    requireValid(flags == 0, "flags must be 0");
    CUgraph &result = required(handle, "phGraph");
    result = device.graphs.add(std::make_shared<Graph>());
  });
}

CUresult cuGraphDestroy(CUgraph handle) {
  return enter([&](Device &device) { device.graphs.remove(handle); });
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph handle,
                              const CUgraphNode *dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *parameters) {
  return enter([&](Device &device) {
    std::shared_ptr<Graph> graph = device.graphs.at(handle);
    CUgraphNode &result = required(node, "phGraphNode");
    requireValid(count == 0 || dependencies, "dependencies is null");
    size_t depth = 0;
    for (CUgraphNode dependency : std::span(dependencies, count))
      depth = std::max(depth, findNode(*graph, dependency).depth + 1);
    PreparedLaunch launch = prepareNode(device, parameters);
    result = reinterpret_cast<CUgraphNode>(device.lastGraphNode += 16);
    graph->nodes.push_back({result, depth, std::move(launch)});
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph handle,
                                     unsigned long long) {
  return enter([&](Device &device) {
    device.context();
    CUgraphExec &result = required(executable, "phGraphExec");
    result = device.executableGraphs.add(
        std::make_shared<Graph>(*device.graphs.at(handle)));
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return enter([&](Device &device) { device.executableGraphs.remove(handle); });
}

CUresult
cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                               const CUDA_KERNEL_NODE_PARAMS *parameters) {
  return enter([&](Device &device) {
    findNode(*device.executableGraphs.at(handle), node).launch =
        prepareNode(device, parameters);
  });
}

/// Of nodes that may run in any order the last goes first, so that a missing
/// dependency shows.
CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  return enter([&](Device &device) {
    std::vector<const Graph::Node *> order;
    for (const Graph::Node &node : device.executableGraphs.at(handle)->nodes)
      order.push_back(&node);
    std::ranges::sort(order, [](const Graph::Node *a, const Graph::Node *b) {
      return std::pair(a->depth, b->handle) < std::pair(b->depth, a->handle);
    });
    for (const Graph::Node *node : order)
      submit(device, node->launch, stream);
    ++device.stats.graphLaunches;
  });
}

/// There is no capture, so no stream is in one.
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return enter([&](Device &device) {
    device.stream(stream);
    required(status, "captureStatus") = CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

} // extern "C"
