//===- TensorMap.h - What a CUtensorMap holds here --------------*- C++ -*-===//

#ifndef RADDLE_SIM_MACHINE_TENSORMAP_H
#define RADDLE_SIM_MACHINE_TENSORMAP_H

#include "ptx/Type.h"

#include <cuda.h>

namespace raddle::sim {

/// The encoding is opaque to programs, and is not the hardware's. Dimensions
/// run from the innermost out.
struct TensorMap {
  static constexpr uint32_t maxRank = 5;
  static constexpr uint32_t alignment = 64;

  /// Whether these bytes can have come from the driver.
  bool isIntact() const { return signature == checksum(); }
  void seal() { signature = checksum(); }

  /// Of an im2col map's corners, and of its copies' offsets.
  uint32_t offsetBits() const { return 16 / (rank - 2); }

  uint64_t signature;
  uint64_t address;
  std::array<uint64_t, maxRank> sizes;
  /// In bytes.
  std::array<uint64_t, maxRank> strides;
  /// With `isIm2col`: the channels, the pixels, and ones.
  std::array<uint16_t, maxRank> box;
  /// With `isIm2col`: how far the corners of the pixels that a copy walks lie
  /// from the image's own.
  std::array<int16_t, maxRank - 2> lower, upper;
  std::array<uint8_t, maxRank> steps;
  uint8_t rank;
  /// 0, 32, 64 or 128.
  uint8_t swizzleBytes;
  Type type;
  uint8_t fillsNaN;
  uint8_t isIm2col;

private:
  uint64_t checksum() const {
    auto words = std::bit_cast<std::array<uint64_t, 16>>(*this);
    uint64_t sum = 1;
    for (size_t index = 1; index < words.size(); ++index)
      sum = std::rotl((sum ^ words[index]) * 0x9e3779b97f4a7c15, 29);
    return sum;
  }
};

static_assert(sizeof(TensorMap) == sizeof(CUtensorMap));

/// Where a byte lands under a swizzle: within each span of `swizzleBytes`, the
/// 16-byte pieces are permuted by the number of the address's 128-byte row.
constexpr uint32_t swizzle(uint32_t address, uint32_t swizzleBytes) {
  return swizzleBytes == 0 ? address
                           : address ^ (address >> 3 & (swizzleBytes - 16));
}

} // namespace raddle::sim

#endif // RADDLE_SIM_MACHINE_TENSORMAP_H
