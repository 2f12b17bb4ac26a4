//===- GraphApi.cpp - Graphs, and the objects that they keep alive --------===//

#include "driver/Device.h"

#include <algorithm>
#include <utility>

using namespace raddle::sim;

static Operation prepareNode(Device &device,
                             const CUDA_KERNEL_NODE_PARAMS *pointer) {
  const CUDA_KERNEL_NODE_PARAMS &node = required(pointer, "nodeParams");
  return prepareLaunch(
      device, node.func,
      {.grid = {node.gridDimX, node.gridDimY, node.gridDimZ},
       .block = {node.blockDimX, node.blockDimY, node.blockDimZ},
       .dynamicSharedBytes = node.sharedMemBytes},
      node.kernelParams, node.extra);
}

static void freeLastLaunchsMemory(Device &device, const Graph &graph) {
  for (uint64_t address : graph.allocations) {
    const Allocation *left = device.memory().find(address);
    if (left && !graph.freesOnLaunch)
      throw Error(CUDA_ERROR_INVALID_VALUE,
                  concat(left->describe(),
                         " is not freed since the graph's last launch"));
    if (left)
      device.free(*left);
  }
}

/// Of nodes that may run in any order the last goes first, so that a missing
/// dependency shows.
static void launch(Device &device, Graph &graph,
                   const std::shared_ptr<Stream> &stream) {
  freeLastLaunchsMemory(device, graph);
  std::vector<const Graph::Node *> order;
  order.reserve(graph.nodes.size());
  for (const Graph::Node &node : graph.nodes)
    order.push_back(&node);
  std::ranges::sort(order, [](const Graph::Node *a, const Graph::Node *b) {
    return std::pair(a->depth, b->handle) < std::pair(b->depth, a->handle);
  });
  // An executable graph runs once at a time, on whatever streams.
  enqueue(device, stream, {{graph.lastLaunch}, {}});
  for (CUgraphNode previous = nullptr; const Graph::Node *node : order) {
    stream->nextMayOverlap = node->mayOverlap;
    if (std::ranges::count(node->dependencies,
                           std::exchange(previous, node->handle)) == 0)
      stream->lastWrites = nullptr;
    node->operation(stream);
    stream->nextMayOverlap = false;
  }
  graph.lastLaunch =
      enqueue(device, stream, {{}, [kept = graph.userObjects] {}});
  ++device.stats.graphLaunches;
}

static void release(Device &device, CUuserObject handle, unsigned count) {
  uint64_t &references = device.userObjects.at(handle)->references;
  requireValid(count != 0 && count <= references,
               "count is 0, or more than the references that are held");
  references -= count;
  if (references == 0)
    device.userObjects.remove(handle);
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
    CUgraphNode &result = required(node, "phGraphNode");
    requireValid(count == 0 || dependencies, "dependencies is null");
    result = device.graphs.at(handle)->add(device, {dependencies, count},
                                           prepareNode(device, parameters));
  });
}

CUresult cuGraphAddDependencies(CUgraph handle, const CUgraphNode *from,
                                const CUgraphNode *to,
                                const CUgraphEdgeData *edges, size_t count) {
  return enter([&](Device &device) {
    requireValid(count == 0 || (from && to), "from or to is null");
    for (size_t index = 0; index < count; ++index)
      device.graphs.at(handle)->addEdge(
          from[index], to[index],
          edges && edges[index].type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
  });
}

CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode *nodes, size_t *count) {
  return enter([&](Device &device) {
    const std::vector<Graph::Node> &all = device.graphs.at(handle)->nodes;
    size_t &room = required(count, "numNodes");
    for (size_t index = 0; nodes && index < room; ++index)
      nodes[index] = index < all.size() ? all[index].handle : nullptr;
    room = nodes ? std::min(room, all.size()) : all.size();
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph handle,
                                     unsigned long long flags) {
  return enter([&](Device &device) {
    device.context();
    CUgraphExec &result = required(executable, "phGraphExec");
    auto copy = std::make_shared<Graph>(*device.graphs.at(handle));
    copy->freesOnLaunch =
        flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    result = device.executableGraphs.add(copy);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return enter([&](Device &device) { device.executableGraphs.remove(handle); });
}

CUresult
cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                               const CUDA_KERNEL_NODE_PARAMS *parameters) {
  return enter([&](Device &device) {
    device.executableGraphs.at(handle)->at(node).operation =
        prepareNode(device, parameters);
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  const void *top = __builtin_frame_address(0);
  return enter([&](Device &device) {
    waitForRoom(device, device.stream(stream));
    std::shared_ptr<Graph> graph = device.executableGraphs.at(handle);
    graph->requireLiveFrames(top);
    launch(device, *graph, uncapturedStream(device, stream));
  });
}

CUresult cuUserObjectCreate(CUuserObject *handle, void *pointer,
                            CUhostFn destroy, unsigned count, unsigned flags) {
  return enter([&](Device &device) {
    requireValid(destroy && count != 0, "destroy is null, or the count is 0");
    requireValid(flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC,
                 "flags must be CU_USER_OBJECT_NO_DESTRUCTOR_SYNC");
    CUuserObject &result = required(handle, "object_out");
    result = device.userObjects.add(
        std::make_shared<UserObject>(UserObject{{pointer, destroy}, count}));
  });
}

CUresult cuUserObjectRelease(CUuserObject handle, unsigned count) {
  return enter([&](Device &device) { release(device, handle, count); });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject handle,
                                 unsigned count, unsigned flags) {
  return enter([&](Device &device) {
    device.graphs.at(graph)->userObjects.push_back(
        device.userObjects.at(handle)->object);
    if (flags & CU_GRAPH_USER_OBJECT_MOVE)
      release(device, handle, count);
  });
}

} // extern "C"
