#include "HostCalls.h"

#include <pthread.h>

#include <csetjmp>
#include <limits>

using namespace raddle_runtime;

namespace {
struct Call {
  Program *program;
  CallFailure *failure;
  std::jmp_buf unwindTarget;
  int32_t lastLaunchSite = 0;
};
} // namespace

static thread_local Call *currentCall = nullptr;

constexpr int64_t kOverflowedSize = std::numeric_limits<int64_t>::max();
[[noreturn]] static void unwind(int32_t site) {
  currentCall->failure->site = site;
  std::longjmp(currentCall->unwindTarget, 1);
}

/// Runs `action`, and unwinds if it fails. The jump runs no destructors, so
/// every object that has one must live inside the action.
template <typename Action>
static void perform(int32_t site, Action action) {
  {
    Status status = action(*currentCall->program);
    if (!status.failed())
      return;
    currentCall->failure->cause = status.getCause();
  }
  unwind(site);
}

static bool runUntilFailure(Call &call, Entry entry, void **frame) {
  if (setjmp(call.unwindTarget))
    return false;
  entry(frame);
  return true;
}

std::optional<CallFailure>
raddle_runtime::callEntry(Program &program, Entry entry, void **frame) {
  FailureRecords &records = program.getFailures();
  if (std::optional<CallFailure> earlier = records.takeBeforeCall())
    return earlier;
  CallFailure failure{};
  Call call{&program, &failure, {}};
  Call *outerCall = std::exchange(currentCall, &call);
  Device *device = program.getDevice();
  if (device)
    device->beginCall();
  bool finished = runUntilFailure(call, entry, frame);
  if (Status sent = device ? device->endCall() : Status();
      finished && sent.failed()) {
    failure = {call.lastLaunchSite, sent.getCause()};
    finished = false;
  }
  currentCall = outerCall;
  if (finished)
    return std::nullopt;
  // A kernel's failure came first, and may be the cause. Left in the record, it
  // would also be blamed on the next call.
  if (records.isInUse() && !device->getCapture()) {
    (void)program.synchronize();
    failure = records.takeInCall().value_or(failure);
  }
  program.releaseAll();
  return failure;
}

void raddle_runtime::raddleRtFail(int32_t site) { unwind(site); }

/// The stack that is kept for the driver and for one more frame of host code.
constexpr size_t kStackReserveBytes = size_t{512} * 1024;

static uintptr_t findStackEnd() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0)
    return 0;
  void *lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  return reinterpret_cast<uintptr_t>(lowest);
}

bool raddle_runtime::isStackUsedUp() {
  static thread_local uintptr_t limit = findStackEnd() + kStackReserveBytes;
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) < limit;
}

void raddle_runtime::raddleRtCheckStack(int32_t site) {
  if (isStackUsedUp())
    perform(site, [](Program &) {
      return Status::failure("calls nest too deeply: the stack is used up");
    });
}

int64_t raddle_runtime::raddleRtScaleSize(int32_t site, int64_t bytes,
                                          int64_t size) {
  if (size < 0)
    perform(site, [=](Program &) {
      return Status::failure("a size is negative: " + std::to_string(size));
    });
  int64_t product = 0;
  return __builtin_mul_overflow(bytes, size, &product) ? kOverflowedSize
                                                       : product;
}

void *raddle_runtime::raddleRtAllocate(int32_t site, Space space,
                                       int64_t bytes) {
  void *address = nullptr;
  perform(site, [&](Program &program) {
    if (bytes == kOverflowedSize)
      return Status::failure("the buffer's size in bytes overflows 64 bits");
    return program.allocate(space, bytes, address);
  });
  return address;
}

void raddle_runtime::raddleRtRelease(int32_t site, Space space, void *address) {
  perform(site,
          [=](Program &program) { return program.release(space, address); });
}

void *raddle_runtime::raddleRtGetGlobal(int32_t index) {
  return currentCall->program->getGlobal(index);
}

static bool adoptKernelFailure() {
  std::optional<CallFailure> failure =
      currentCall->program->getFailures().takeInCall();
  if (failure)
    *currentCall->failure = *failure;
  return failure.has_value();
}

void raddle_runtime::raddleRtCopy(int32_t site, Space to, void *destination,
                                  Space from, const void *source,
                                  int64_t bytes) {
  perform(site, [=](Program &program) {
    return program.copy(to, destination, from, source, bytes);
  });
  // The host must not steer by what a failed kernel left.
  if (to == Space::Host && from == Space::Device && bytes != 0 &&
      adoptKernelFailure())
    unwind(currentCall->failure->site);
}

void raddle_runtime::raddleRtSynchronize(int32_t site) {
  perform(site, [](Program &program) { return program.synchronize(); });
  if (adoptKernelFailure())
    unwind(currentCall->failure->site);
}

void raddle_runtime::raddleRtLaunch(int32_t site, int32_t kernel, int64_t gridX,
                                    int64_t gridY, int64_t gridZ,
                                    int64_t blockX, int64_t blockY,
                                    int64_t blockZ, int64_t sharedBytes,
                                    int64_t startsEarly, char *arguments) {
  LaunchShape shape{{gridX, gridY, gridZ},
                    {blockX, blockY, blockZ},
                    sharedBytes,
                    startsEarly != 0};
  currentCall->lastLaunchSite = site;
  perform(site, [&](Program &program) {
    return program.launch(kernel, shape, arguments);
  });
}

void *raddle_runtime::raddleRtGetFailureRecord(int32_t site) {
  void *address = nullptr;
  perform(site, [&](Program &program) {
    return program.getFailures().getOwn(address);
  });
  return address;
}

void *raddle_runtime::raddleRtGetSharedRecord(int32_t site) {
  void *address = nullptr;
  perform(site, [&](Program &program) {
    return program.getFailures().getShared(address);
  });
  return address;
}

int64_t raddle_runtime::raddleRtCountMultiprocessors() {
  return currentCall->program->getDevice()->getMultiprocessors();
}

void raddle_runtime::raddleRtEncodeTensorMap(int32_t site, void *map,
                                             void *address,
                                             int64_t elementBytes,
                                             int64_t isTF32, const MapDim *dims,
                                             int64_t rank,
                                             const MapWindows *windows) {
  MappedTensor tensor{
      address, elementBytes, isTF32 != 0, {dims, dims + rank}, windows};
  perform(site, [&](Program &program) {
    return encodeTensorMap(program.getDevice()->getDriver(), tensor, map);
  });
}
