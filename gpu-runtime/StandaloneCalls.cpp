// What the host code of the `llvm` stage calls. It is HostCalls.h for code that
// brings no tables and has no caller to return an error to: a site is its own
// message, and a failure ends the process.

#include "HostCalls.h"
#include "SharedState.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

using namespace raddle_runtime;

[[noreturn]] static void failAt(const char *site,
                                const std::string &cause = {}) {
  std::fflush(stdout);
  std::fprintf(stderr, "%s%s\n", site, cause.c_str());
  std::_Exit(1);
}

static void check(const char *site, const Status &status) {
  if (status.failed())
    failAt(site, status.getCause());
}

/// The driver's default stream, but for the length of an asynchronous op.
static thread_local CUstream currentStream = nullptr;

namespace {
/// The one record in which all kernels note a check that fails.
struct Checks {
  std::mutex mutex;
  volatile int32_t *record = nullptr;
  std::vector<const char *> messages;
  /// The number of the first check of each launch, by its messages.
  std::map<const char *, int32_t> firsts;
};
} // namespace

/// Never destroyed, since it is read at exit.
static Checks &getChecks() {
  static Checks &checks = *new Checks;
  return checks;
}

static void reportFailedCheck() {
  Checks &checks = getChecks();
  std::scoped_lock lock(checks.mutex);
  if (checks.record && *checks.record != 0)
    failAt(checks.messages[*checks.record - 1]);
}

#pragma GCC visibility push(default)
extern "C" {

[[noreturn]] void raddleStandaloneFail(const char *site) {
  // A kernel's failure came first, and may be the cause.
  if (getChecks().record)
    (void)ContextCall(__func__)->cuCtxSynchronize();
  reportFailedCheck();
  failAt(site);
}

void raddleStandaloneCheckStack(const char *site) {
  if (isStackUsedUp())
    failAt(site, "calls nest too deeply: the stack is used up");
}

int64_t raddleStandaloneScaleSize(const char *site, int64_t bytes,
                                  int64_t size) {
  if (size < 0)
    failAt(site, "a size is negative: " + std::to_string(size));
  int64_t product = 0;
  return __builtin_mul_overflow(bytes, size, &product) ? INT64_MAX : product;
}

void *raddleStandaloneAllocate(const char *site, Space space, int64_t bytes) {
  constexpr size_t kHostAlignment = 128;
  void *address = nullptr;
  if (bytes == INT64_MAX)
    failAt(site, "the buffer's size in bytes overflows 64 bits");
  if (space == Space::Managed)
    return allocateManaged(__func__, bytes);
  if (space == Space::Host &&
      posix_memalign(&address, kHostAlignment, bytes) != 0)
    failAt(site, "out of host memory: cannot allocate " +
                     std::to_string(bytes) + " bytes");
  if (space == Space::Device && bytes != 0)
    check(site,
          ContextCall(__func__)->cuMemAllocAsync(
              reinterpret_cast<CUdeviceptr *>(&address), bytes, currentStream));
  return address;
}

void raddleStandaloneRelease(const char *site, Space space, void *address) {
  if (getState().isManaged(address))
    release(__func__, address);
  else if (space != Space::Device)
    std::free(address);
  else if (address)
    check(site, ContextCall(__func__)->cuMemFreeAsync(toDevice(address),
                                                      currentStream));
}

void raddleStandaloneSynchronize(const char *site) {
  ContextCall call(__func__);
  check(site, call->cuStreamSynchronize(currentStream));
  reportFailedCheck();
}

void raddleStandaloneCopy(const char *site, Space to, void *destination,
                          Space from, const void *source, int64_t bytes) {
  if (bytes == 0)
    return;
  check(site, ContextCall(__func__)->cuMemcpyAsync(toDevice(destination),
                                                   toDevice(source), bytes,
                                                   currentStream));
  // The host goes on to use its side, unless the program has ordered that.
  if (!currentStream && (to != Space::Device || from != Space::Device))
    raddleStandaloneSynchronize(site);
}

/// Makes the global when it is first asked for, and keeps it in `cell`. The
/// rest are the fields of a ProgramTables::Global.
void *raddleStandaloneGetGlobal(const char *site, void **cell, Space space,
                                int64_t bytes, const char *contents,
                                int64_t length, const size_t *places,
                                int64_t count) {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  if (*cell || bytes == 0)
    return *cell;
  *cell = raddleStandaloneAllocate(site, space, bytes);
  std::string staged(space == Space::Device ? bytes : 0, 0);
  char *image =
      space == Space::Device ? staged.data() : static_cast<char *>(*cell);
  std::memset(image, 0, bytes);
  int64_t width = count == 0 ? length : length / count;
  for (int64_t piece = 0; piece < (count == 0 ? bytes / width : count); ++piece)
    std::memcpy(image + (width * (count == 0 ? piece : places[piece])),
                contents + (count == 0 ? 0 : width * piece), width);
  if (space == Space::Device) {
    raddleStandaloneCopy(site, space, *cell, Space::Host, image, bytes);
    raddleStandaloneSynchronize(site);
  }
  return *cell;
}

void *raddleStandaloneGetFailureRecord(const char *site) {
  Checks &checks = getChecks();
  ContextCall call(__func__);
  std::scoped_lock lock(checks.mutex);
  if (!checks.record) {
    constexpr size_t kBytes = 2 * sizeof(int32_t);
    void *words = nullptr;
    check(site, call->cuMemHostAlloc(&words, kBytes,
                                     CU_MEMHOSTALLOC_PORTABLE |
                                         CU_MEMHOSTALLOC_DEVICEMAP));
    checks.record = static_cast<int32_t *>(std::memset(words, 0, kBytes));
    std::atexit([] {
      if (!hasShutDown())
        (void)ContextCall("at exit")->cuCtxSynchronize();
      reportFailedCheck();
    });
  }
  return const_cast<int32_t *>(checks.record);
}

/// Gives the number of the first of `count` checks, whose messages follow each
/// other.
int32_t raddleStandaloneNumberChecks(const char *messages, int64_t count) {
  Checks &checks = getChecks();
  std::scoped_lock lock(checks.mutex);
  auto [first, isNew] =
      checks.firsts.try_emplace(messages, checks.messages.size() + 1);
  for (; isNew && count-- > 0; messages += std::strlen(messages) + 1)
    checks.messages.push_back(strdup(messages));
  return first->second;
}

int64_t raddleStandaloneCountMultiprocessors() {
  ContextCall call(__func__);
  CUdevice device = 0;
  int count = 0;
  call.check(call->cuCtxGetDevice(&device));
  call.check(call->cuDeviceGetAttribute(
      &count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  return count;
}

void raddleStandaloneEncodeTensorMap(const char *site, void *map, void *address,
                                     int64_t elementBytes, int64_t isTF32,
                                     const MapDim *dims, int64_t rank,
                                     const MapWindows *windows) {
  ContextCall call(__func__);
  check(site,
        encodeTensorMap(
            *getState().driver,
            {address, elementBytes, isTF32 != 0, {dims, dims + rank}, windows},
            map));
}

CUstream raddleStandaloneGetStream() { return currentStream; }

/// An asynchronous op has a stream of its own, and its token is an event.
void raddleStandaloneBeginAsync() {
  ContextCall call(__func__);
  call.check(call->cuStreamCreate(&currentStream, CU_STREAM_NON_BLOCKING));
}

void raddleStandaloneFollow(CUevent token) {
  ContextCall call(__func__);
  call.check(call->cuStreamWaitEvent(currentStream, token, 0));
}

CUevent raddleStandaloneEndAsync() {
  ContextCall call(__func__);
  CUevent token = nullptr;
  call.check(call->cuEventCreate(&token, CU_EVENT_DISABLE_TIMING));
  call.check(call->cuEventRecord(token, currentStream));
  call.check(call->cuStreamDestroy(std::exchange(currentStream, nullptr)));
  return token;
}

void raddleStandaloneAwaitAll() {
  ContextCall call(__func__);
  call.check(call->cuCtxSynchronize());
}

} // extern "C"
#pragma GCC visibility pop
