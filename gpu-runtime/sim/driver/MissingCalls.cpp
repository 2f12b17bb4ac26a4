//===- MissingCalls.cpp - The driver calls that are not simulated ---------===//
//
// Libraries such as NVRTC take any libcuda.so.1 for a whole driver. They cope
// with a call that fails, but crash on one that is absent.
//
//===----------------------------------------------------------------------===//

#include "driver/Device.h"

using namespace raddle::sim;

static CUresult refuse(const char *entryPoint, const char *message) try {
  throw Error(CUDA_ERROR_NOT_SUPPORTED, message);
} catch (...) {
  return reportCurrentException(entryPoint);
}

// The label keeps these apart from the declarations and macros of cuda.h.
#define MISSING_CALL(name)                                                     \
  CUresult name##Missing() asm(#name);                                         \
  CUresult name##Missing() {                                                   \
    return refuse(#name, "the simulator does not implement this call");        \
  }
#include "MissingCalls.inc"
#undef MISSING_CALL

/// NVIDIA's libraries ask for the driver's private functions here. Most go on
/// without them, so only the runtime's request, which is fatal, gets a message.
extern "C" CUresult cuGetExportTable(const void **table, const CUuuid *id) {
  constexpr std::string_view runtimeTable =
      "\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a\x89\x87\xd9\x39\x12\xfd\x9d\xf9";
  if (!table || !id)
    return CUDA_ERROR_INVALID_VALUE;
  *table = nullptr;
  if (std::string_view(id->bytes, sizeof(id->bytes)) != runtimeTable)
    return CUDA_ERROR_NOT_SUPPORTED;
  return refuse("", "this program uses the CUDA Runtime API (cudart), but the "
                    "simulator implements only the Driver API (cuda.h)");
}
