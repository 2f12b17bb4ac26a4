// Warp specialisation. Splits a block into a producer, which has the same loops
// but only fetches, and a consumer, which only computes. Queues join them.
//
//     producer                           consumer
//     slot = acquire(queue)              slot = await(queue)
//     copy each operand to its slot      start the products on the slot
//     commit(queue, slot)                wait; release what has been read
//
// The producer runs ahead as far as there are slots, also into the next tile
// while the consumer is in its epilogue.

#include "MultiBuffer.h"
#include "Outline.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Builder/Simplify.h"
#include "raddle/Core/Schedule/Resources.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
/// The multi-buffers of one block of ops that are read over the same span.
struct Queue {
  /// Ops of that block, which are or hold the readers.
  Operation *firstReader, *lastReader;
  uint64_t slots;
  SmallVector<MultiBuffer, 2> buffers = {};
  QueueOp barriers = {};
  /// What the producer has acquired, and the consumer awaited.
  Value acquired = {}, awaited = {};

  /// Takes in further readers, unless a wait lies among them all: then one
  /// buffer is free, or needed, earlier than the other.
  bool tryToSpan(Operation *first, Operation *last) {
    if (first == firstReader && last == lastReader)
      return true;
    if (first->getBlock() != firstReader->getBlock())
      return false;
    first = first->isBeforeInBlock(firstReader) ? first : firstReader;
    last = last->isBeforeInBlock(lastReader) ? lastReader : last;
    if (llvm::any_of(llvm::make_range(first->getIterator(),
                                      std::next(last->getIterator())),
                     [](Operation &op) {
                       return isa<WaitOp>(op) || op.getNumRegions() != 0;
                     }))
      return false;
    firstReader = first;
    lastReader = last;
    return true;
  }
};

class Specializer {
public:
  explicit Specializer(scf::ForallOp forall)
      : forall(forall), b(forall.getLoc(), &forall.getBody()->front()),
        producer(forall) {}
  LogicalResult run();

private:
  LogicalResult plan(WriteSharedOp write);
  void addBuffer(WriteSharedOp write);
  void createBarriers(Queue &queue);
  void fill(Queue &queue, MultiBuffer &buffer);
  void consume(Queue &queue);

  scf::ForallOp forall;
  ImplicitLocOpBuilder b;
  SmallVector<Queue, 3> queues;
  Outline producer;
};
} // namespace

static unsigned getDepth(Operation *op) {
  return op ? getDepth(op->getParentOp()) + 1 : 0;
}

/// Null unless TMA can fill the buffer.
static ReadBoxOp getBox(MultiBuffer &buffer) {
  return buffer.write.getTile().getDefiningOp<ReadBoxOp>();
}

void Specializer::addBuffer(WriteSharedOp write) {
  Operation *first = nullptr;
  Operation *last = write;
  for (Operation *user : write.getDest().getUsers()) {
    if (user == write)
      continue;
    user = write->getBlock()->findAncestorOpInBlock(*user);
    if (!first || user->isBeforeInBlock(first))
      first = user;
    if (last->isBeforeInBlock(user))
      last = user;
  }

  auto anchor = write.getTile().getDefiningOp<AnchorOp>();
  auto box = write.getTile().getDefiningOp<ReadBoxOp>();
  uint64_t inner = box ? box.getInner() : write.getInner();
  MultiBuffer buffer(b, write, static_cast<int64_t>(write.getBuffers()),
                     /*mayCopy=*/anchor && anchor.getDim() == inner);
  buffer.slots.getDefiningOp()->setAttr(
      kInnerAttr, b.getI64IntegerAttr(static_cast<int64_t>(inner)));
  if (queues.empty() || queues.back().slots != write.getBuffers() ||
      !queues.back().tryToSpan(first, last))
    queues.push_back({first, last, write.getBuffers()});
  queues.back().buffers.push_back(buffer);
}

void Specializer::createBarriers(Queue &queue) {
  int64_t boxBytes = 0;
  bool byThreads = false;
  for (MultiBuffer &buffer : queue.buffers) {
    VectorType tile = buffer.write.getTile().getType();
    if (getBox(buffer))
      boxBytes +=
          tile.getNumElements() * getStorageBytes(tile.getElementType());
    else
      byThreads = true;
  }
  auto slots = cast<MemRefType>(queue.buffers.front().slots.getType());
  queue.barriers =
      QueueOp::create(b,
                      MemRefType::get({slots.getDimSize(0), 2}, b.getI64Type(),
                                      AffineMap(), slots.getMemorySpace()),
                      boxBytes, byThreads);
}

/// Notes what the producer needs in order to reach the write and make it.
LogicalResult Specializer::plan(WriteSharedOp write) {
  SmallVector<Value> inputs = {write.getTile()};
  for (Operation *outer = write->getParentOp(); outer != forall;
       outer = outer->getParentOp()) {
    if (!isa<scf::ForOp, scf::IfOp>(outer))
      return outer->emitOpError("cannot be distributed to threads");
    llvm::append_range(inputs, producer.needControl(outer));
  }
  for (Value input : inputs) {
    if (!canFetchAhead(input, forall))
      return write.emitOpError("stages a tile that depends on the block's own "
                               "results, so no other warps can fetch it");
    producer.need(input);
  }
  addBuffer(write);
  return success();
}

void Specializer::fill(Queue &queue, MultiBuffer &buffer) {
  auto map = [&](Value value) { return producer.map(value); };
  if (&buffer == &queue.buffers.front())
    queue.acquired = AcquireOp::create(b, b.getIndexType(), queue.barriers);
  if (ReadBoxOp box = getBox(buffer))
    CopyBoxOp::create(
        b, box.getLoc(), box.getSource(),
        llvm::map_to_vector(box.getOrigin(), map), box.getOffset(),
        box.getSizes(), box.getStrides(), box.getAcross(), box.getInner(),
        llvm::map_to_vector(box.getTaps(), map), box.getWindowsAttr(),
        box.getMulticast(), SlotOp::create(b, buffer.slots, queue.acquired),
        queue.barriers, queue.acquired);
  else if (buffer.source)
    buffer.copy(b, map(buffer.source.getIndices()),
                map(buffer.source.getMask()), queue.acquired);
  else
    buffer.store(b, map(buffer.write.getTile()), queue.acquired);
  if (&buffer == &queue.buffers.back())
    CommitOp::create(b, queue.barriers, queue.acquired);
}

void Specializer::consume(Queue &queue) {
  b.setInsertionPoint(queue.firstReader);
  auto await = AwaitOp::create(b, b.getIndexType(), queue.barriers);
  for (MultiBuffer &buffer : queue.buffers)
    buffer.replaceTile(b, await);
  queue.awaited = await;
}

LogicalResult Specializer::run() {
  Block *body = forall.getBody();
  Block::iterator first = body->begin();
  int64_t turns = findTileLoop(*body) ? getSchedule(forall).getTurns() : 1;
  SmallVector<WriteSharedOp> writes;
  forall.walk([&](WriteSharedOp write) { writes.push_back(write); });
  for (WriteSharedOp write : writes)
    if (failed(plan(write)))
      return failure();
  for (Queue &queue : queues)
    createBarriers(queue);

  int64_t warps = getSchedule(forall).getWarps();
  if (warps % kWarpgroupWarps != 0 || warps == kMaxBlockWarps)
    return forall.emitOpError("needs whole warpgroups, and room for one more");
  RegisterBudget registers = RegisterBudget::plan(
      warps * turns,
      llvm::any_of(queues,
                   [](Queue &queue) { return queue.barriers.getByThreads(); }),
      /*isCrowded=*/getSchedule(forall).getTile().size() > 3);
  SmallVector<int64_t> roleWarps(turns, warps);
  SmallVector<int64_t> roleRegisters(turns, registers.consumer);
  roleWarps.push_back(kWarpgroupWarps);
  roleRegisters.push_back(registers.producer);
  auto roles =
      SpecializeOp::create(b, roleWarps, roleRegisters, roleWarps.size());
  Block &consumer = roles.getRoles()[0].emplaceBlock();
  consumer.getOperations().splice(consumer.end(), body->getOperations(), first,
                                  std::prev(body->end()));
  b.setInsertionPointToStart(&roles.getRoles().back().emplaceBlock());
  producer.build(b, consumer, [&](Operation &op) {
    for (Queue &queue : queues)
      for (MultiBuffer &buffer : queue.buffers)
        if (buffer.write == &op)
          fill(queue, buffer);
  });
  for (Queue &queue : queues)
    consume(queue);
  // A loop is replaced when it starts to carry a slot, so a queue whose reader
  // is that loop comes first.
  std::multimap<unsigned, Queue *> byDepth;
  for (Queue &queue : queues)
    byDepth.emplace(getDepth(queue.lastReader), &queue);
  for (Queue *queue : llvm::make_second_range(byDepth))
    placeRelease(queue->barriers, queue->awaited, queue->lastReader);
  if (turns > 1)
    takeTurns(roles);
  else
    overlapProducts(consumer, getSchedule(forall));
  eraseDeadOps(roles);
  return success();
}

LogicalResult raddle::specializeWarps(scf::ForallOp forall) {
  return Specializer(forall).run();
}
