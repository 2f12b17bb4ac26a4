//===- StreamApi.cpp - Streams and events ---------------------------------===//

#include "driver/Device.h"

using namespace raddle::sim;

static void requireFinished(bool isFinished) {
  if (!isFinished)
    throw Error(CUDA_ERROR_NOT_READY, "");
}

extern "C" {

CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned flags, int) {
  return enter([&](Device &device) {
    requireValid(flags <= CU_STREAM_NON_BLOCKING, "unknown flags");
    auto stream = std::make_shared<Stream>();
    stream->owner = device.context().get();
    stream->flags = flags;
    CUstream &result = required(handle, "phStream");
    result = device.streams.add(stream);
  });
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  return cuStreamCreateWithPriority(handle, flags, 0);
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  return enter([&](Device &) {
    for (int *priority : {least, greatest})
      if (priority)
        *priority = 0;
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return enter([&](Device &device) { device.streams.remove(handle); });
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags) {
  return enter([&](Device &device) {
    required(flags, "flags") = device.stream(handle)->flags;
  });
}

CUresult cuStreamQuery(CUstream handle) {
  return enter([&](Device &device) {
    requireFinished(isIdle(device, device.stream(handle)));
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return enter(
      [&](Device &device) { synchronize(device, device.stream(handle)); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return enter([&](Device &device) {
    enqueue(device, device.stream(stream),
            {{device.events.at(event)->recorded}, {}});
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
  return enter([&](Device &device) {
    requireValid(function, "fn is null");
    enqueue(device, device.stream(stream), {{}, [=] { function(argument); }});
  });
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
  return enter([&](Device &device) {
    auto event = std::make_shared<Event>();
    event->owner = device.context().get();
    event->flags = flags;
    CUevent &result = required(handle, "phEvent");
    result = device.events.add(event);
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return enter([&](Device &device) { device.events.remove(handle); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return enter([&](Device &device) {
    std::shared_ptr<Event> event = device.events.at(handle);
    auto time = std::make_shared<Event::Time>();
    event->recorded =
        enqueue(device, device.stream(stream),
                {{}, [=] { *time = std::chrono::steady_clock::now(); }});
    event->time = time;
  });
}

CUresult cuEventQuery(CUevent handle) {
  return enter([&](Device &device) {
    device.context();
    requireFinished(device.events.at(handle)->recorded.isReached());
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return enter([&](Device &device) {
    wait(device, device.events.at(handle)->recorded);
  });
}

/// The host time that simulating took. It says nothing about a GPU.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return enter([&](Device &device) {
    auto timeOf = [&](CUevent handle) {
      std::shared_ptr<Event> event = device.events.at(handle);
      if (!event->time || (event->flags & CU_EVENT_DISABLE_TIMING))
        throw Error(CUDA_ERROR_INVALID_HANDLE,
                    "the event has recorded no time");
      requireFinished(event->recorded.isReached());
      return *event->time;
    };
    required(milliseconds, "pMilliseconds") =
        std::chrono::duration<float, std::milli>(timeOf(end) - timeOf(start))
            .count();
  });
}

// Programs built against CUDA 12 ask for this name.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}

} // extern "C"
