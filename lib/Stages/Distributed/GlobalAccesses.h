// Gathers and scatters as the fewest predicated instructions.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_GLOBALACCESSES_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_GLOBALACCESSES_H

#include "Thread.h"

namespace mlir::raddle {

/// One thread's elements of a masked access to `buffer`, by register.
class GlobalAccess {
public:
  /// Aligned neighbours in memory, which one instruction moves.
  struct Vector {
    size_t first, width;
    /// Where all of its elements are live.
    Predicate whole;
    /// Set if the mask may end inside the vector. It holds wherever any is
    /// live.
    std::optional<Predicate> ragged;
  };

  GlobalAccess(Thread &thread, Value buffer, const Poly &offset,
               const Registers &positions, const Registers &mask);

  SmallVector<Vector> findVectors(size_t maxWidth, bool allowRagged) const;
  Registers load(const Registers &fill, bool isReadOnly);
  void store(const Registers &values, const Predicate &isWriter);
  void prefetch(const Predicate &asks);

  std::pair<Value, int64_t> getAddress(size_t reg) {
    return thread.getAddress(buffer, positions[reg]);
  }

private:
  std::optional<Vector> tryVector(size_t first, size_t width,
                                  bool allowRagged) const;
  SmallVector<Vector> findWidestVectors() const;
  Value isCut(ArrayRef<Vector> parts);
  Value isLiveInCutVector(const Vector &part, size_t reg);
  SmallVector<Value> loadVector(size_t first, Value live, ArrayRef<Value> fill,
                                bool isReadOnly);
  void storeVector(size_t first, Value live, ArrayRef<Value> values);

  Thread &thread;
  ImplicitLocOpBuilder &b;
  Value buffer;
  /// An `index` is an i64 here.
  Type elementType;
  std::vector<Poly> positions;
  std::vector<Predicate> mask;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_GLOBALACCESSES_H
