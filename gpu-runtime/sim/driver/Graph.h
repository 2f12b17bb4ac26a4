//===- Graph.h - Work that is checked now and runs later --------*- C++ -*-===//

#ifndef RADDLE_SIM_DRIVER_GRAPH_H
#define RADDLE_SIM_DRIVER_GRAPH_H

#include "driver/Stream.h"
#include "machine/Launch.h"

#include <span>

namespace raddle::sim {

/// Puts some work on a stream. It sees the memory that is allocated then.
using Operation = std::function<void(const std::shared_ptr<Stream> &)>;

/// Checks the shape against the kernel and the chip, and copies the arguments.
Operation prepareLaunch(Device &device, CUfunction function, LaunchShape shape,
                        void **pointers, void **extra);

/// An executable graph is a copy of the one that it was made from.
struct Graph {
  struct Node {
    CUgraphNode handle;
    std::vector<CUgraphNode> dependencies;
    /// One more than the greatest of its dependencies'.
    size_t depth;
    Operation operation;
    /// Its one dependency is a programmatic one.
    bool mayOverlap = false;
  };

  /// Memory on a thread's stack that a copy reads or writes at each launch.
  struct StackUse {
    std::thread::id thread;
    uint64_t address;
  };

  CUgraphNode add(Device &device, std::span<const CUgraphNode> dependencies,
                  Operation operation);
  void addEdge(CUgraphNode from, CUgraphNode to, bool isProgrammatic);
  Node &at(CUgraphNode handle);

  /// Does nothing for an address that is not on this thread's stack.
  void noteHostAddress(uint64_t address);
  /// Throws if a copy uses a frame of this thread's that lies below `top`.
  void requireLiveFrames(const void *top) const;

  std::vector<Node> nodes;
  std::vector<StackUse> stackUses;
  /// The addresses that its allocation nodes give.
  std::vector<uint64_t> allocations;
  std::vector<std::shared_ptr<void>> userObjects;

  bool freesOnLaunch = false;
  Marker lastLaunch;
};

/// The references to a user object that are the program's own.
struct UserObject {
  std::shared_ptr<void> object;
  uint64_t references;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_DRIVER_GRAPH_H
