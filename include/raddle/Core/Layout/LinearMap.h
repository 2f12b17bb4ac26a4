// Linear maps between bit vectors, over GF(2): adding is exclusive or.

#ifndef RADDLE_CORE_LAYOUT_LINEARMAP_H
#define RADDLE_CORE_LAYOUT_LINEARMAP_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>

namespace mlir::raddle {

struct LinearMap {
  /// The image of each input bit, lowest first.
  SmallVector<uint32_t, 8> columns;

  size_t size() const { return columns.size(); }

  uint32_t apply(uint32_t input) const {
    uint32_t output = 0;
    for (size_t bit = 0; bit < columns.size(); ++bit)
      if (input >> bit & 1)
        output ^= columns[bit];
    return output;
  }

  /// This map, then `next`.
  LinearMap then(const LinearMap &next) const {
    LinearMap composed;
    for (uint32_t column : columns)
      composed.columns.push_back(next.apply(column));
    return composed;
  }

  /// The output bits that some input sets.
  uint32_t getReachedBits() const {
    uint32_t bits = 0;
    for (uint32_t column : columns)
      bits |= column;
    return bits;
  }

  /// The log2 of how many values the output bits in `mask` take.
  unsigned getRank(uint32_t mask = ~0U) const {
    SmallVector<uint32_t, 8> basis;
    for (uint32_t column : columns) {
      column &= mask;
      for (uint32_t vector : basis)
        column = std::min(column, column ^ vector);
      if (column != 0)
        basis.push_back(column);
    }
    return basis.size();
  }

  bool operator==(const LinearMap &) const = default;
};

} // namespace mlir::raddle

#endif // RADDLE_CORE_LAYOUT_LINEARMAP_H
