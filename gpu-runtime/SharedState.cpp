#include "SharedState.h"

#include <cstdio>
#include <cstdlib>

namespace raddle_runtime {

void fail(const char *function, const std::string &cause) {
  std::fflush(stdout);
  std::fprintf(stderr, "raddle: error: %s: %s\n", function, cause.c_str());
  // Other threads may be inside the driver, so no destructor may run.
  std::_Exit(1);
}

/// Never destroyed: a program's destructors unload their modules at exit.
SharedState &getState() {
  static SharedState &state = *new SharedState;
  return state;
}

thread_local int32_t defaultDevice = 0;

bool hasShutDown() {
  std::scoped_lock lock(getState().mutex);
  return getState().driver && getState().driver->hasShutDown();
}

/// The last chance to notice the fault of a kernel that nobody waited for.
static void waitAtExit() {
  SharedState &state = getState();
  std::scoped_lock lock(state.mutex);
  for (auto [device, context] : state.contexts) {
    ContextScope scope(*state.driver, context);
    if (Status status = state.driver->cuCtxSynchronize(); status.failed())
      fail("at exit", status.getCause());
  }
}

CUcontext ContextCall::getContext() const {
  SharedState &state = getState();
  std::scoped_lock lock(state.mutex);
  if (!state.driver)
    check(Driver::load(DeviceChoice::Auto, state.driver));
  CUcontext &context = state.contexts[defaultDevice];
  if (context)
    return context;
  CUdevice device = 0;
  check(state.driver->cuDeviceGet(&device, defaultDevice));
  check(state.driver->cuDevicePrimaryCtxRetain(&context, device));
  // After the driver's own handlers, so that it runs before them.
  std::atexit(waitAtExit);
  std::fprintf(stderr, "raddle: running on %s\n",
               state.driver->describe(device).c_str());
  return context;
}

void *allocateManaged(const char *function, size_t bytes) {
  if (bytes == 0)
    return nullptr;
  ContextCall call(function);
  CUdeviceptr pointer = 0;
  call.check(call->cuMemAllocManaged(&pointer, bytes, CU_MEM_ATTACH_GLOBAL));
  auto *address = reinterpret_cast<char *>(pointer);
  std::scoped_lock lock(getState().mutex);
  getState().managed[address] = bytes;
  return address;
}

void release(const char *function, void *address) {
  ContextCall call(function);
  {
    std::scoped_lock lock(getState().mutex);
    getState().managed.erase(static_cast<char *>(address));
  }
  call.check(call->cuMemFree(toDevice(address)));
}

} // namespace raddle_runtime
