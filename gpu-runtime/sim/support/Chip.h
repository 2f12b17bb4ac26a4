//===- Chip.h - The chips that the simulator can present --------*- C++ -*-===//

#ifndef RADDLE_SIM_SUPPORT_CHIP_H
#define RADDLE_SIM_SUPPORT_CHIP_H

#include <array>
#include <cstdint>
#include <string_view>

namespace raddle::sim {

constexpr uint32_t warpSize = 32;
constexpr uint32_t maxBlockThreads = 1024;
constexpr uint32_t maxStaticSharedBytes = 48 * 1024;
constexpr uint32_t maxStackBytes = 512 * 1024;
constexpr uint32_t maxConstantBytes = 64 * 1024;
constexpr uint32_t maxParameterBytes = 32764;
constexpr uint32_t registersPerBlock = 64 * 1024;
constexpr uint32_t portableClusterBlocks = 8;
constexpr uint32_t maxClusterBlocks = 16;

using Dim3 = std::array<uint32_t, 3>;
constexpr Dim3 maxBlockDim = {1024, 1024, 64};
constexpr Dim3 maxGridDim = {0x7fffffff, 65535, 65535};

constexpr uint64_t volume(const Dim3 &dim) {
  return uint64_t{dim[0]} * dim[1] * dim[2];
}

/// Kept apart from the compiler's table, so that a mistake there is caught.
struct Chip {
  std::string_view name;
  uint32_t sm;
  uint32_t multiprocessors;
  uint32_t sharedKiBPerMultiprocessor;
  uint32_t threadsPerMultiprocessor;
  uint32_t blocksPerMultiprocessor;
  uint32_t l2MiB;

  uint32_t reservedSharedBytes() const { return sm >= 80 ? 1024 : 0; }
  uint32_t maxSharedBytes() const {
    return (sharedKiBPerMultiprocessor * 1024) - reservedSharedBytes();
  }
};

constexpr std::array<Chip, 8> chips = {{
    {"sm_75", 75, 40, 64, 1024, 16, 4},
    {"sm_80", 80, 108, 164, 2048, 32, 40},
    {"sm_86", 86, 84, 100, 1536, 16, 6},
    {"sm_89", 89, 128, 100, 1536, 24, 72},
    {"sm_90", 90, 132, 228, 2048, 32, 50},
    {"sm_90a", 90, 132, 228, 2048, 32, 50},
    {"sm_100", 100, 148, 228, 2048, 32, 126},
    {"sm_120", 120, 170, 100, 1536, 24, 96},
}};

} // namespace raddle::sim

#endif // RADDLE_SIM_SUPPORT_CHIP_H
