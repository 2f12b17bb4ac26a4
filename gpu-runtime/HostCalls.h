// The functions that compiled host code calls, and the way into that code.
//
// None of them returns an error. One that fails unwinds straight to
// `callEntry`, so host code has no error paths, and stays quick to compile.
// `site` is an index into the compiler's table of places in the source.

#ifndef RADDLE_GPU_RUNTIME_HOSTCALLS_H
#define RADDLE_GPU_RUNTIME_HOSTCALLS_H

#include "Program.h"
#include "TensorMap.h"

namespace raddle_runtime {

/// `frame` points to each argument, then to the place for each result.
using Entry = void (*)(void **frame);

/// Runs host code on this thread, without waiting for the work that it queues.
/// A failure frees all the program's buffers but its globals. After a kernel's
/// failure that nobody took, it gives that in place of running.
std::optional<CallFailure> callEntry(Program &program, Entry entry,
                                     void **frame);

/// Whether this thread may make no deeper call.
bool isStackUsedUp();

#pragma GCC visibility push(default)
extern "C" {

[[noreturn]] void raddleRtFail(int32_t site);

/// Fails when the thread's stack is nearly used up.
void raddleRtCheckStack(int32_t site);

/// Returns `bytes * size`, or the largest number if that overflows: a later
/// size may yet be zero. Fails if the size is negative.
int64_t raddleRtScaleSize(int32_t site, int64_t bytes, int64_t size);

void *raddleRtAllocate(int32_t site, Space space, int64_t bytes);
void raddleRtRelease(int32_t site, Space space, void *address);
void *raddleRtGetGlobal(int32_t index);
void raddleRtCopy(int32_t site, Space to, void *destination, Space from,
                  const void *source, int64_t bytes);
void raddleRtLaunch(int32_t site, int32_t kernel, int64_t gridX, int64_t gridY,
                    int64_t gridZ, int64_t blockX, int64_t blockY,
                    int64_t blockZ, int64_t sharedBytes, int64_t startsEarly,
                    char *arguments);

void raddleRtSynchronize(int32_t site);

/// Where kernels record a check that fails, as a device address.
void *raddleRtGetFailureRecord(int32_t site);
/// A record that is the same for all streams, for kernels that need its lock.
void *raddleRtGetSharedRecord(int32_t site);

int64_t raddleRtCountMultiprocessors();
/// Writes the 128 bytes of a tensor map. The rest are a MappedTensor's fields.
void raddleRtEncodeTensorMap(int32_t site, void *map, void *address,
                             int64_t elementBytes, int64_t isTF32,
                             const MapDim *dims, int64_t rank,
                             const MapWindows *windows);

} // extern "C"
#pragma GCC visibility pop

} // namespace raddle_runtime

#endif // RADDLE_GPU_RUNTIME_HOSTCALLS_H
