//===- Fuzzer.cpp - libFuzzer's way into the simulator --------------------===//
//
// Loads any bytes as a module, and briefly runs the first kernel of those that
// load. No input may crash, hang or leak.
//
//===----------------------------------------------------------------------===//

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cuda.h>
#include <string>
#include <thread>
#include <vector>

static void runBriefly(CUfunction kernel) {
  constexpr unsigned sharedBytes = 32 << 10;
  CUdeviceptr buffer = 0;
  cuMemAlloc(&buffer, 1 << 16);
  // Whatever its size, each parameter starts with the buffer's address.
  std::vector<CUdeviceptr> value(4096, buffer);
  size_t count = 0;
  for (size_t offset = 0;
       cuFuncGetParamInfo(kernel, count, &offset, nullptr) == CUDA_SUCCESS;)
    ++count;
  std::vector<void *> parameters(count, value.data());
  cuLaunchKernel(kernel, 1, 1, 1, 128, 1, 1, sharedBytes, nullptr,
                 parameters.data(), nullptr);
  for (int round = 0;
       round < 100 && cuStreamQuery(nullptr) == CUDA_ERROR_NOT_READY; ++round)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  setenv("RADDLE_SIM_MEMORY", "4000000", 0);
  CUcontext context = nullptr;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
      cuCtxSetCurrent(context))
    std::abort();

  // A binary image states its own size, which the driver has to trust.
  std::string text = " " + std::string(data, data + size);
  CUmodule module = nullptr;
  size_t entry = text.find(".entry ");
  if (cuModuleLoadData(&module, text.c_str()) == CUDA_SUCCESS &&
      entry != std::string::npos) {
    entry += sizeof(".entry");
    std::string name = text.substr(entry, text.find('(', entry) - entry);
    if (CUfunction kernel = nullptr;
        cuModuleGetFunction(&kernel, module, name.c_str()) == CUDA_SUCCESS)
      runBriefly(kernel);
  }
  // This cancels the kernel and frees everything.
  cuDevicePrimaryCtxRelease(0);
  return 0;
}
