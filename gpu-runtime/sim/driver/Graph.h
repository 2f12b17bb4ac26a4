//===- Graph.h - Launches that are checked now and run later ----*- C++ -*-===//

#ifndef RADDLE_SIM_DRIVER_GRAPH_H
#define RADDLE_SIM_DRIVER_GRAPH_H

#include "driver/Module.h"
#include "machine/Launch.h"

namespace raddle::sim {

struct PreparedLaunch {
  CUfunction function;
  LaunchShape shape;
  std::vector<std::byte> parameters;
};

/// Checks the shape against the kernel and the chip, and copies the arguments.
PreparedLaunch prepareLaunch(Device &device, CUfunction function,
                             LaunchShape shape, void **pointers, void **extra);

/// The kernel sees the memory that is allocated now.
void submit(Device &device, const PreparedLaunch &launch, CUstream stream);

/// An executable graph is a copy of the one that it was made from.
struct Graph {
  struct Node {
    CUgraphNode handle;
    /// One more than the greatest of its dependencies'.
    size_t depth;
    PreparedLaunch launch;
  };

  std::vector<Node> nodes;
};

} // namespace raddle::sim

#endif // RADDLE_SIM_DRIVER_GRAPH_H
