// A launch's shared memory: its plan, and the moves to and from registers.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_SHAREDMEMORY_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_SHAREDMEMORY_H

#include "GlobalAccesses.h"
#include "raddle/Core/Layout/SharedLayout.h"

namespace mlir::raddle {

/// A tile at a byte offset of shared memory.
struct SharedTile {
  SharedLayout layout;
  Poly offset;
  /// Of a swizzled tile, the contiguous dimension.
  std::optional<unsigned> inner = {};
};

class SharedMemory {
public:
  SharedMemory(Thread &thread, int64_t capacity);

  /// Reserves `slots` tiles, and gives the first.
  SharedTile allocate(const SharedLayout &layout, int64_t slots);
  /// Reserves memory that nothing has used before, and gives its offset.
  int64_t allocateFresh(int64_t bytes, int64_t alignment);
  /// All tiles reserved so far have had their last use.
  void releaseAll() { reserved = 0; }
  /// What has been used so far stays in use: other warps go on beside these.
  void keepAll() { reserved = size; }
  /// Puts the start in a register. LLVM would name the symbol again in each
  /// block, and in a cluster ptxas then works it out inside the loops.
  void pinBase();
  static SharedTile getSlot(const SharedTile &first, const Poly &slot);
  int64_t getSize() const { return size; }

  /// Splits an offset into a pointer and an immediate.
  std::pair<Value, int64_t> getAddress(const Poly &offset) {
    return {thread.getPointer(base, offset.withoutConstant(), 1),
            offset.getConstant()};
  }
  Value getPointer(const Poly &offset) {
    auto [pointer, immediate] = getAddress(offset);
    return thread.getPointer(pointer, immediate, 1);
  }

  void write(const SharedTile &tile, const Layout &layout,
             ArrayRef<Value> values, bool hasStoreMatrix = false);
  /// Reads the slice at `origin`, a multiple of the slice's shape.
  Registers read(const SharedTile &tile, const Layout &layout,
                 ArrayRef<int64_t> origin, Type type);
  /// Gives false, and emits nothing, if some vector is too narrow for cp.async.
  bool copyAsync(GlobalAccess &source, const SharedTile &tile,
                 const Layout &layout);

  /// The conversion that always works. It places its own barriers.
  Registers convert(const Registers &elements, const Layout &from,
                    const Layout &to);

private:
  std::pair<Value, int64_t> getAddress(const SharedTile &tile,
                                       const Layout &layout,
                                       const SharedAccess &access,
                                       ArrayRef<int64_t> coordinates);
  Value getPointer(const SharedTile &tile, const Layout &layout,
                   const SharedAccess &access, ArrayRef<int64_t> coordinates);
  /// Gives nothing if threads share out every dimension's last bit.
  std::optional<Registers> convertInRounds(const Registers &elements,
                                           const Layout &from,
                                           const Layout &to);
  Value loadMatrices(Value pointer, const SharedAccess &access, int64_t bytes);

  Thread &thread;
  ImplicitLocOpBuilder &b;
  Value base;
  int64_t capacity;
  int64_t reserved = 0;
  int64_t size = 0;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_SHAREDMEMORY_H
