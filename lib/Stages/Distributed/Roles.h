// Warp specialisation: the split of a block into roles, the queues between
// them, and the boxes that TMA moves for them.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_ROLES_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_ROLES_H

#include "SharedMemory.h"
#include "raddle/Core/Dialect/Ops.h"

namespace mlir::raddle {

class Roles {
public:
  Roles(Thread &thread, SharedMemory &shared, ScheduleAttr schedule);

  void addQueue(QueueOp op);
  /// Sets up the queues, then runs `build` for each of the op's regions.
  void split(SpecializeOp op, function_ref<void(Block &)> build);
  /// The thread's warpgroup in its role, which ptxas knows to be uniform.
  Poly getWarpgroup() const { return role.warpgroup; }

  /// Both give the slot.
  Poly acquire(Value queue);
  Poly await(Value queue);
  void commit(Value queue, const Poly &slot);
  void release(Value queue, const Poly &slot);
  void skip(Value queue);
  void takeTurn(TakeTurnOp op, Value condition);
  void passTurn(PassTurnOp op);

  void copyBox(CopyBoxOp op, const SharedTile &dest, const Poly &slot,
               ArrayRef<Poly> origin, ArrayRef<Poly> taps);
  void writeBox(WriteBoxOp op, const Layout &layout, ArrayRef<Value> values,
                ArrayRef<Poly> origin);

private:
  /// Each thread counts for itself, in variables that LLVM keeps in registers.
  struct Queue {
    QueueOp op;
    int64_t slots, offset;
    Value next, parity;

    Poly getFull(const Poly &slot) const { return offset + 16 * slot; }
    Poly getEmpty(const Poly &slot) const { return getFull(slot) + 8; }
  };
  /// The one that is being built.
  struct Role {
    int64_t warps = 0;
    int64_t firstWarpgroup = 0;
    Poly warpgroup;
    /// The thread that talks to TMA. Null if no other runs the role.
    Value isLeader;
    bool readsByThreads = false;
    /// They take turns with at most two buffers.
    SmallVector<WriteBoxOp> boxWrites = {};
    SmallVector<int64_t, 2> boxBuffers = {};
  };

  Value getI32(int64_t value) { return thread.getConstant(value, i32); }
  Value createVariable(int64_t value);
  Value load(Value variable);
  Value isBelow(Value value, int64_t limit);
  void fenceAsyncProxy();
  void initializeQueues(SpecializeOp op);
  void buildRole(SpecializeOp op, unsigned number, Value warp,
                 function_ref<void(Block &)> build);
  void waitForPhase(const Poly &barrier, Value parity);
  Poly waitForSlot(Queue &queue, bool isProducer);
  void advance(Queue &queue);
  void emitTurn(Operation *op, StringRef instruction, unsigned taker,
                unsigned giver, Value condition);
  /// Among the role's warpgroups: in each of them, or `only` in one.
  void emitOwnTurn(bool passes, std::optional<int64_t> only = {});

  // Boxes.cpp
  void allocateBoxBuffers(Region &region);
  template <typename BoxOp>
  Value getMap(BoxOp op);
  void prefetchMaps(SpecializeOp op);
  using MoveFn = function_ref<void(Value map, const Poly &offset,
                                   ArrayRef<Value> coordinates)>;
  template <typename BoxOp>
  void forEachBox(BoxOp op, const SharedTile &tile, ArrayRef<Poly> origin,
                  MoveFn move);

  Thread &thread;
  SharedMemory &shared;
  ImplicitLocOpBuilder &b;
  ScheduleAttr schedule;
  /// The blocks that share what their queues hold.
  int64_t cluster;
  Type i32;
  llvm::MapVector<Value, Queue> queues;
  SmallVector<TensorMapOp> maps;
  /// The block's number in its cluster.
  Poly rank;
  Role role;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_ROLES_H
