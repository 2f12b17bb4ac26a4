//===- Stream.cpp - Queues of work, and the order between them ------------===//

#include "driver/Device.h"

#include <algorithm>

namespace raddle::sim {

constexpr size_t mostQueuedTasks = 1024;

bool Marker::isReached() const { return !stream || stream->finished >= count; }

static Marker endOf(const std::shared_ptr<Stream> &stream) {
  return {stream, stream->finished + stream->tasks.size()};
}

/// The default stream and the blocking streams wait for each other.
static std::vector<Marker>
implicitOrder(const Context &context, const std::shared_ptr<Stream> &stream) {
  std::vector<Marker> markers;
  for (const std::shared_ptr<Stream> &other : context.busyStreams)
    if (other == stream ||
        (((other->flags | stream->flags) & CU_STREAM_NON_BLOCKING) == 0 &&
         (other == context.defaultStream || stream == context.defaultStream)))
      markers.push_back(endOf(other));
  return markers;
}

static void waitForAll(Device &device, const std::vector<Marker> &markers) {
  device.progress.wait(Device::lock(), [&] {
    return std::ranges::all_of(markers, &Marker::isReached);
  });
}

static void serve(Device &device, const std::shared_ptr<Context> &context,
                  const std::shared_ptr<Stream> &stream) {
  std::unique_lock guard(Device::lock());
  while (!stream->tasks.empty()) {
    Task &task = stream->tasks.front();
    waitForAll(device, task.after);
    guard.unlock();
    try {
      if (task.work && context->error == CUDA_SUCCESS)
        task.work();
    } catch (...) {
      CUresult none = CUDA_SUCCESS;
      context->error.compare_exchange_strong(none, reportCurrentException(""));
    }
    guard.lock();
    stream->tasks.pop_front();
    ++stream->finished;
    device.progress.notify_all();
  }
  std::erase(context->busyStreams, stream);
}

Marker enqueue(Device &device, const std::shared_ptr<Stream> &stream,
               Task task) {
  std::shared_ptr<Context> context = device.context();
  std::ranges::move(implicitOrder(*context, stream),
                    std::back_inserter(task.after));
  if (stream->tasks.empty()) {
    std::thread([&device, context, stream] {
      serve(device, context, stream);
    }).detach();
    context->busyStreams.push_back(stream);
  }
  stream->tasks.push_back(std::move(task));
  stream->lastWrites = nullptr;
  return endOf(stream);
}

void waitForRoom(Device &device, const std::shared_ptr<Stream> &stream) {
  device.progress.wait(Device::lock(),
                       [&] { return stream->tasks.size() < mostQueuedTasks; });
}

bool isIdle(Device &device, const std::shared_ptr<Stream> &stream) {
  return stream->tasks.empty() &&
         implicitOrder(*device.context(), stream).empty();
}

void wait(Device &device, const Marker &marker) {
  waitForAll(device, {marker});
  device.context();
}

void synchronize(Device &device, const std::shared_ptr<Stream> &stream) {
  waitForAll(device, implicitOrder(*device.context(), stream));
  wait(device, endOf(stream));
}

void waitUntilIdle(Device &device, Context &context) {
  std::vector<Marker> markers;
  std::ranges::transform(context.busyStreams, std::back_inserter(markers),
                         endOf);
  waitForAll(device, markers);
}

} // namespace raddle::sim
