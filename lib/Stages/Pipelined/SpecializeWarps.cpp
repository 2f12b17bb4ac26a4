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
};

class Specializer {
public:
  explicit Specializer(scf::ForallOp forall)
      : forall(forall), b(forall.getLoc(), &forall.getBody()->front()) {}
  LogicalResult run();

private:
  LogicalResult plan(WriteSharedOp write);
  void addBuffer(WriteSharedOp write);
  void createBarriers(Queue &queue);
  void need(Value value);
  void produce(Block &block);
  void fill(Queue &queue, MultiBuffer &buffer);
  void consume(Queue &queue);

  scf::ForallOp forall;
  ImplicitLocOpBuilder b;
  SmallVector<Queue, 3> queues;
  /// What the producer repeats, and its copies of their values.
  DenseSet<Operation *> needed;
  IRMapping mapping;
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
  if (queues.empty() || queues.back().firstReader != first ||
      queues.back().lastReader != last ||
      queues.back().slots != write.getBuffers())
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

void Specializer::need(Value value) {
  Operation *op = value.getDefiningOp();
  if (op && forall->isProperAncestor(op) && needed.insert(op).second)
    for (Value operand : op->getOperands())
      need(operand);
}

/// Notes what the producer needs in order to reach the write and make it.
LogicalResult Specializer::plan(WriteSharedOp write) {
  SmallVector<Value> inputs = {write.getTile()};
  for (Operation *outer = write->getParentOp(); outer != forall;
       outer = outer->getParentOp()) {
    if (!isa<scf::ForOp, scf::IfOp>(outer))
      return outer->emitOpError("cannot be distributed to threads");
    needed.insert(outer);
    llvm::append_range(inputs, outer->getOperands().take_front(3));
  }
  for (Value input : inputs) {
    if (!canFetchAhead(input, forall))
      return write.emitOpError("stages a tile that depends on the block's own "
                               "results, so no other warps can fetch it");
    need(input);
  }
  addBuffer(write);
  return success();
}

void Specializer::fill(Queue &queue, MultiBuffer &buffer) {
  auto map = [&](Value value) { return mapping.lookupOrDefault(value); };
  if (&buffer == &queue.buffers.front())
    queue.acquired = AcquireOp::create(b, b.getIndexType(), queue.barriers);
  if (ReadBoxOp box = getBox(buffer))
    CopyBoxOp::create(b, box.getLoc(), box.getSource(),
                      llvm::map_to_vector(box.getOrigin(), map),
                      box.getOffset(), box.getSizes(), box.getStrides(),
                      box.getAcross(), box.getInner(), box.getMulticast(),
                      SlotOp::create(b, buffer.slots, queue.acquired),
                      queue.barriers, queue.acquired);
  else if (buffer.source)
    buffer.copy(b, map(buffer.source.getIndices()),
                map(buffer.source.getMask()), queue.acquired);
  else
    buffer.store(b, map(buffer.write.getTile()), queue.acquired);
  if (&buffer == &queue.buffers.back())
    CommitOp::create(b, queue.barriers, queue.acquired);
}

void Specializer::produce(Block &block) {
  auto map = [&](Value value) { return mapping.lookupOrDefault(value); };
  auto produceIn = [&](Block *copy, Block *original) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(copy);
    produce(*original);
  };
  for (Operation &op : block) {
    for (Queue &queue : queues)
      for (MultiBuffer &buffer : queue.buffers)
        if (buffer.write == &op)
          fill(queue, buffer);
    if (!needed.contains(&op))
      continue;
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      auto copy =
          scf::ForOp::create(b, map(loop.getLowerBound()),
                             map(loop.getUpperBound()), map(loop.getStep()));
      mapping.map(loop.getInductionVar(), copy.getInductionVar());
      produceIn(copy.getBody(), loop.getBody());
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      auto copy = scf::IfOp::create(b, map(branch.getCondition()),
                                    branch.elseBlock() != nullptr);
      produceIn(copy.thenBlock(), branch.thenBlock());
      if (branch.elseBlock())
        produceIn(copy.elseBlock(), branch.elseBlock());
    } else {
      b.clone(op, mapping);
    }
  }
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
  RegisterBudget registers =
      RegisterBudget::plan(warps, llvm::any_of(queues, [](Queue &queue) {
                             return queue.barriers.getByThreads();
                           }));
  auto roles = SpecializeOp::create(
      b, ArrayRef{warps, kWarpgroupWarps},
      ArrayRef{registers.consumer, registers.producer}, /*rolesCount=*/2);
  Block &consumer = roles.getRoles()[0].emplaceBlock();
  consumer.getOperations().splice(consumer.end(), body->getOperations(), first,
                                  std::prev(body->end()));
  b.setInsertionPointToStart(&roles.getRoles()[1].emplaceBlock());
  produce(consumer);
  for (Queue &queue : queues)
    consume(queue);
  // A loop is replaced when it starts to carry a slot, so a queue whose reader
  // is that loop comes first.
  std::multimap<unsigned, Queue *> byDepth;
  for (Queue &queue : queues)
    byDepth.emplace(getDepth(queue.lastReader), &queue);
  for (Queue *queue : llvm::make_second_range(byDepth))
    placeRelease(queue->barriers, queue->awaited, queue->lastReader);
  eraseDeadOps(roles);
  return success();
}

LogicalResult raddle::specializeWarps(scf::ForallOp forall) {
  return Specializer(forall).run();
}
