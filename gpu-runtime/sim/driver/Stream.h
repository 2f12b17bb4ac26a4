//===- Stream.h - Queues of work, and the order between them ----*- C++ -*-===//
//
// A stream has a host thread while it has work, so kernels on two streams
// really run at the same time. Everything here needs the device's lock.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_DRIVER_STREAM_H
#define RADDLE_SIM_DRIVER_STREAM_H

#include <cuda.h>

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace raddle::sim {

class Device;
struct Capture;
struct Context;
struct Stream;

/// The point where a stream has finished `count` tasks.
struct Marker {
  bool isReached() const;

  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

struct Task {
  std::vector<Marker> after;
  /// Runs without the lock. It is skipped once the context has faulted.
  std::function<void()> work;
};

struct Stream {
  const void *owner = nullptr;
  unsigned flags = 0;
  /// The running task stays at the front.
  std::deque<Task> tasks;
  uint64_t finished = 0;
  /// Unlike its handle, no other stream ever has it.
  uint64_t id = ++lastId;
  static inline uint64_t lastId = 0;

  /// The allocations that its last task writes, once that has run. Null unless
  /// it is a launch.
  std::shared_ptr<std::vector<uint64_t>> lastWrites;
  /// Set while a graph's node with a programmatic edge is put on it.
  bool nextMayOverlap = false;

  std::shared_ptr<Capture> capture;
  /// The nodes of `capture` that its next work follows.
  std::vector<CUgraphNode> captured;
};

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  const void *owner = nullptr;
  unsigned flags = 0;
  Marker recorded;
  std::shared_ptr<Time> time;
  /// If it was last recorded in a capture: the nodes that it stands for.
  std::weak_ptr<Capture> capture;
  std::vector<CUgraphNode> captured;
};

Marker enqueue(Device &device, const std::shared_ptr<Stream> &stream,
               Task task);

/// A queue is finite, as on hardware: a program that never waits stays small.
void waitForRoom(Device &device, const std::shared_ptr<Stream> &stream);

/// Whether a new task on the stream could start at once.
bool isIdle(Device &device, const std::shared_ptr<Stream> &stream);

/// These throw if the current context has faulted by the end.
void wait(Device &device, const Marker &marker);
void synchronize(Device &device, const std::shared_ptr<Stream> &stream);

void waitUntilIdle(Device &device, Context &context);

} // namespace raddle::sim

#endif // RADDLE_SIM_DRIVER_STREAM_H
