// A block whose warps have roles: the split itself, the queues between producer
// and consumer, and the boxes that TMA moves for them.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_ROLES_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_ROLES_H

#include "SharedMemory.h"
#include "raddle/Core/Dialect/Raddle.h"

namespace mlir::raddle {

class Roles {
public:
  Roles(Thread &thread, SharedMemory &shared, ScheduleAttr schedule);

  void addQueue(QueueOp op);
  /// Sets up the queues, then runs `build` for each of the op's regions.
  void split(SpecializeOp op, function_ref<void(Block &)> build);
  /// The consumer's number of its warpgroup, which ptxas knows to be uniform.
  Poly getWarpgroup() const { return warpgroup; }

  /// Both give the slot.
  Poly acquire(Value queue);
  Poly await(Value queue);
  void commit(Value queue);
  void release(Value queue, bool older);

  void copyBox(CopyBoxOp op, const SharedTile &dest, const Poly &slot,
               ArrayRef<Poly> origin);
  void writeBox(WriteBoxOp op, const Layout &layout, ArrayRef<Value> values,
                ArrayRef<Poly> origin);

private:
  /// Each thread counts for itself, in variables that LLVM keeps in registers.
  struct Queue {
    QueueOp op;
    int64_t slots, offset;
    Value next, parity;
    /// The slots that the consumer holds, or -1.
    Value older, newer;

    Poly getFull(const Poly &slot) const { return offset + 16 * slot; }
    Poly getEmpty(const Poly &slot) const { return getFull(slot) + 8; }
  };

  Value getI32(int64_t value) { return thread.getConstant(value, i32); }
  Value createVariable(int64_t value);
  Value load(Value variable);
  Value isBelow(Value value, int64_t limit);
  void run(const std::string &instruction, Value guard = {});
  void onBarrier(StringRef instruction, const Poly &barrier, StringRef rest,
                 Value guard = {});
  void initializeQueues();
  void waitForPhase(const Poly &barrier, Value parity);
  Poly advance(Queue &queue, bool isProducer);
  using MoveFn = function_ref<void(Value map, const Poly &offset,
                                   ArrayRef<Value> coordinates)>;
  template <typename BoxOp>
  void forEachBox(BoxOp op, Value buffer, const SharedTile &tile,
                  ArrayRef<Poly> origin, int64_t sharers, MoveFn move);

  Thread &thread;
  SharedMemory &shared;
  ImplicitLocOpBuilder &b;
  ScheduleAttr schedule;
  Type i32;
  llvm::MapVector<Value, Queue> queues;
  Poly warpgroup, rank;
  /// The one thread of its role that talks to TMA.
  Value isLeader;
  bool writesBoxes = false;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_ROLES_H
