// Splits a `wgmma` block into a producer, which has the same loops but only
// fetches, and a consumer, which only computes. Queues join them.
//
//     producer                          consumer
//     slot = acquire(queue)             slot = await(queue)
//     copy each operand to its slot      start the contraction on the slot
//     commit(queue)                    wait; release what has been read
//
// The producer runs ahead as far as there are slots, also into the next tile
// while the consumer is in its epilogue.

#include "MultiBuffer.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "raddle/Core/Dialect/Raddle.h"

using namespace mlir;
using namespace mlir::raddle;

namespace {
/// The multi-buffers that one block of ops fills for one contraction.
struct Queue {
  vector::ContractionOp product;
  SmallVector<MultiBuffer, 2> buffers;
  Value barriers = {};
  Value acquired = {};

  Block *getBlock() { return buffers.front().write->getBlock(); }
};

class Specializer {
public:
  explicit Specializer(scf::ForallOp forall)
      : forall(forall), b(forall.getLoc(), &forall.getBody()->front()) {}
  void run();

private:
  void addBuffer(vector::TransferWriteOp write);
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

static ReadBoxOp getBox(MultiBuffer &buffer) {
  return buffer.write.getVector().getDefiningOp<ReadBoxOp>();
}

/// The operand of the contraction that reads the written tile.
static OpOperand &findUse(vector::TransferWriteOp write) {
  Operation *op = *llvm::find_if(write.getBase().getUsers(),
                                 llvm::IsaPred<vector::TransferReadOp>);
  while (!isa<vector::ContractionOp>(*op->user_begin()))
    op = *op->user_begin();
  return *op->use_begin();
}

void Specializer::addBuffer(vector::TransferWriteOp write) {
  OpOperand &use = findUse(write);
  auto product = cast<vector::ContractionOp>(use.getOwner());
  Value tile = write.getVector();
  auto anchor = tile.getDefiningOp<AnchorOp>();
  uint64_t inner = 1 - use.getOperandNumber();
  if (getStorageBytes(getElementTypeOrSelf(tile)) == 2)
    inner =
        anchor ? anchor.getDim() : tile.getDefiningOp<ReadBoxOp>().getInner();

  // A tile that a whole loop reads has nothing to be fetched ahead of it.
  bool isInLoop = write->getBlock() == product->getBlock();
  MultiBuffer buffer(b, write, isInLoop ? getSchedule(forall).getStages() : 1,
                     /*mayCopy=*/anchor && anchor.getDim() == inner);
  buffer.slots.getDefiningOp()->setAttr(
      kInnerAttr, b.getI64IntegerAttr(static_cast<int64_t>(inner)));
  if (queues.empty() || queues.back().product != product ||
      queues.back().getBlock() != write->getBlock())
    queues.push_back({product, {}});
  queues.back().buffers.push_back(buffer);
}

void Specializer::createBarriers(Queue &queue) {
  int64_t boxBytes = 0;
  bool byThreads = false;
  for (MultiBuffer &buffer : queue.buffers) {
    VectorType tile = buffer.write.getVectorType();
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

void Specializer::fill(Queue &queue, MultiBuffer &buffer) {
  auto map = [&](Value value) { return mapping.lookupOrDefault(value); };
  if (&buffer == &queue.buffers.front())
    queue.acquired = AcquireOp::create(b, b.getIndexType(), queue.barriers);
  if (ReadBoxOp box = getBox(buffer))
    CopyBoxOp::create(b, box.getLoc(), box.getSource(),
                      llvm::map_to_vector(box.getOrigin(), map),
                      box.getOffset(), box.getSizes(), box.getStrides(),
                      box.getAcross(), box.getInner(), box.getMulticast(),
                      buffer.slots, queue.acquired, queue.barriers);
  else if (buffer.source)
    buffer.copy(b, map(buffer.source.getIndices()),
                map(buffer.source.getMask()), queue.acquired);
  else
    buffer.store(b, map(buffer.write.getVector()), queue.acquired);
  if (&buffer == &queue.buffers.back())
    CommitOp::create(b, queue.barriers);
}

void Specializer::produce(Block &block) {
  for (Operation &op : block) {
    for (Queue &queue : queues)
      for (MultiBuffer &buffer : queue.buffers)
        if (buffer.write == &op)
          fill(queue, buffer);
    if (!needed.contains(&op))
      continue;
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop) {
      b.clone(op, mapping);
      continue;
    }
    auto copy =
        scf::ForOp::create(b, mapping.lookupOrDefault(loop.getLowerBound()),
                           mapping.lookupOrDefault(loop.getUpperBound()),
                           mapping.lookupOrDefault(loop.getStep()));
    mapping.map(loop.getInductionVar(), copy.getInductionVar());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(copy.getBody());
    produce(*loop.getBody());
  }
}

/// A slot is free at the first wait that leaves its contraction behind.
void Specializer::consume(Queue &queue) {
  Block *block = queue.getBlock();
  Operation *firstRead = block->findAncestorOpInBlock(*queue.product);
  Operation *position = firstRead;
  for (MultiBuffer &buffer : queue.buffers)
    for (Operation *user : buffer.write.getBase().getUsers())
      if (isa<vector::TransferReadOp>(user) && user->getBlock() == block &&
          user->isBeforeInBlock(firstRead))
        firstRead = user;
  b.setInsertionPoint(firstRead);
  Value slot = AwaitOp::create(b, b.getIndexType(), queue.barriers);
  for (MultiBuffer &buffer : queue.buffers)
    buffer.replaceTile(slot);

  uint64_t newer = 0;
  while (true) {
    position = position->getNextNode() ? position->getNextNode()
                                       : position->getParentOp();
    newer += isa<vector::ContractionOp>(position);
    auto wait = dyn_cast<WaitOp>(position);
    if (!wait)
      continue;
    bool isRead = newer >= wait.getPending();
    b.setInsertionPointAfter(wait);
    ReleaseOp::create(b, queue.barriers, /*older=*/!isRead);
    if (isRead)
      return;
  }
}

void Specializer::run() {
  Block *body = forall.getBody();
  Block::iterator first = body->begin();
  SmallVector<vector::TransferWriteOp> writes;
  forall.walk([&](vector::TransferWriteOp write) { writes.push_back(write); });
  for (vector::TransferWriteOp write : writes) {
    addBuffer(write);
    need(write.getVector());
    for (auto loop = write->getParentOfType<scf::ForOp>();
         loop && forall->isAncestor(loop);
         loop = loop->getParentOfType<scf::ForOp>()) {
      needed.insert(loop);
      for (Value bound : loop->getOperands().take_front(3))
        need(bound);
    }
  }
  for (Queue &queue : queues)
    createBarriers(queue);

  auto roles = SpecializeOp::create(b);
  Block &consumer = roles.getConsumer().emplaceBlock();
  consumer.getOperations().splice(consumer.end(), body->getOperations(), first,
                                  std::prev(body->end()));
  b.setInsertionPointToStart(&roles.getProducer().emplaceBlock());
  produce(consumer);
  for (Queue &queue : queues)
    consume(queue);
  eraseDeadOps(roles);
}

void raddle::specializeWarps(scf::ForallOp forall) {
  Specializer(forall).run();
}
