#include "Roles.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "raddle/Core/Chips/Chip.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpIPredicate;

constexpr int64_t kProducerThreads = kWarpgroupWarps * kWarpSize;
/// With three warpgroups each thread starts with 168 registers. A producer
/// keeps these: more if its threads compute addresses.
constexpr int64_t kLaunchRegisters = 168;
constexpr int64_t kLeaderRegisters = 40;
constexpr int64_t kCopierRegisters = 88;

Roles::Roles(Thread &thread, SharedMemory &shared, ScheduleAttr schedule)
    : thread(thread), shared(shared), b(thread.b), schedule(schedule),
      i32(b.getI32Type()) {}

Value Roles::createVariable(int64_t value) {
  Value variable = LLVM::AllocaOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                          i32, getI32(1));
  LLVM::StoreOp::create(b, getI32(value), variable);
  return variable;
}

Value Roles::load(Value variable) {
  return LLVM::LoadOp::create(b, i32, variable);
}

Value Roles::isBelow(Value value, int64_t limit) {
  return arith::CmpIOp::create(b, CmpIPredicate::ult, value, getI32(limit));
}

void Roles::run(const std::string &instruction, Value guard) {
  InlinePTX ptx(b);
  ptx.emit((guard ? ptx.addGuard(guard) : "") + instruction);
}

void Roles::onBarrier(StringRef instruction, const Poly &barrier,
                      StringRef rest, Value guard) {
  auto [pointer, immediate] = shared.getAddress(barrier);
  InlinePTX ptx(b);
  std::string address = ptx.addAddress(pointer, immediate);
  ptx.emit(llvm::formatv("{0}{1} {2}{3}", guard ? ptx.addGuard(guard) : "",
                         instruction, address, rest));
}

//===----------------------------------------------------------------------===//
// The split
//===----------------------------------------------------------------------===//

void Roles::addQueue(QueueOp op) {
  int64_t slots = op.getType().getDimSize(0);
  queues[op] = {op,
                slots,
                shared.allocateFresh(16 * slots, 8),
                createVariable(0),
                createVariable(0),
                createVariable(-1),
                createVariable(-1)};
}

void Roles::initializeQueues() {
  thread.ifThen({{}, {isBelow(thread.getId(), 1)}}, [&] {
    for (auto &[value, queue] : queues) {
      int64_t fillers = (queue.op.getBoxBytes() != 0) +
                        (queue.op.getByThreads() ? kProducerThreads : 0);
      int64_t readers = schedule.getWarps() * schedule.getCluster();
      for (int64_t slot = 0; slot < queue.slots; ++slot)
        for (const auto &[barrier, count] :
             {std::pair{queue.getFull(slot), fillers},
              {queue.getEmpty(slot), readers}})
          onBarrier("mbarrier.init.shared::cta.b64", barrier,
                    ", " + std::to_string(count));
    }
    run("fence.mbarrier_init.release.cluster");
    run("fence.proxy.async.shared::cta");
  });
  thread.synchronize();
  if (schedule.getCluster() == 1)
    return;
  // The fence has released all that the other block needs to see.
  NVVM::ClusterArriveRelaxedOp::create(b, nullptr);
  NVVM::ClusterWaitOp::create(b, nullptr);
}

void Roles::split(SpecializeOp op, function_ref<void(Block &)> build) {
  initializeQueues();
  int64_t consumers = schedule.getWarps();
  Value warp = NVVM::ShflOp::create(
      b, i32, getI32(-1), arith::ShRUIOp::create(b, thread.getId(), getI32(5)),
      getI32(0), getI32(kWarpSize - 1), NVVM::ShflKind::idx, nullptr);
  warpgroup = thread.space.floorDiv(thread.addLeaf(warp, {0, consumers - 1}),
                                    kWarpgroupWarps);
  rank = thread.space.mod(
      thread.addLeaf(gpu::BlockIdOp::create(b, gpu::Dimension::x),
                     {0, INT32_MAX}),
      schedule.getCluster());
  auto elect = [&](int64_t leadingWarp) -> Value {
    Value isElected = NVVM::ElectSyncOp::create(b, b.getI1Type(), Value());
    return arith::AndIOp::create(
        b, isElected,
        arith::CmpIOp::create(b, CmpIPredicate::eq, warp, getI32(leadingWarp)));
  };
  bool byThreads = llvm::any_of(
      queues, [](auto &entry) { return entry.second.op.getByThreads(); });
  int64_t kept = byThreads ? kCopierRegisters : kLeaderRegisters;
  auto setRegisters = [&](int64_t count, NVVM::SetMaxRegisterAction action) {
    if (consumers > kWarpgroupWarps)
      NVVM::SetMaxRegisterOp::create(b, count, action);
  };

  auto branch = scf::IfOp::create(b, isBelow(warp, consumers),
                                  /*withElseRegion=*/true);
  thread.inRegion(branch.elseBlock(), /*isLoop=*/false, [&] {
    setRegisters(kept, NVVM::SetMaxRegisterAction::decrease);
    isLeader = elect(consumers);
    Predicate works;
    if (!byThreads)
      works.flags = {std::exchange(isLeader, Value())};
    thread.ifThen(works, [&] { build(op.getProducer().front()); });
    if (byThreads)
      run("cp.async.wait_all");
  });
  thread.inRegion(branch.thenBlock(), /*isLoop=*/false, [&] {
    setRegisters(kLaunchRegisters + (kLaunchRegisters - kept) / 2,
                 NVVM::SetMaxRegisterAction::increase);
    isLeader = isBelow(thread.getId(), 1);
    llvm::SaveAndRestore restore(thread.barrierThreads,
                                 {consumers * kWarpSize});
    build(op.getConsumer().front());
    if (writesBoxes)
      run("cp.async.bulk.wait_group.read 0", isLeader);
  });
  if (schedule.getCluster() == 1)
    return;
  // A block's barriers must outlive the other block's arrivals at them, and
  // only an arrival that releases says that those are complete.
  NVVM::ClusterArriveOp::create(b, nullptr);
  NVVM::ClusterWaitOp::create(b, nullptr);
}

//===----------------------------------------------------------------------===//
// Queues
//===----------------------------------------------------------------------===//

void Roles::waitForPhase(const Poly &barrier, Value parity) {
  auto [pointer, immediate] = shared.getAddress(barrier);
  InlinePTX ptx(b);
  std::string address = ptx.addAddress(pointer, immediate);
  ptx.emit("{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 "
           "done, " +
           address + ", " + ptx.add(parity) + "; @!done bra retry; }");
}

/// Waits for the next slot. In the first round all are empty, which the
/// opposite parity of a fresh barrier says.
Poly Roles::advance(Queue &queue, bool isProducer) {
  Value number = load(queue.next);
  Value parity = load(queue.parity);
  Value flipped = arith::XOrIOp::create(b, parity, getI32(1));
  Poly slot = thread.addLeaf(number, {0, queue.slots - 1});
  // A thread that the queue does not wait for could fall two phases behind,
  // and then wait for a parity that has come and gone.
  Predicate takesPart;
  if (isProducer && isLeader && !queue.op.getByThreads())
    takesPart.flags = {isLeader};
  thread.ifThen(takesPart, [&] {
    waitForPhase(isProducer ? queue.getEmpty(slot) : queue.getFull(slot),
                 isProducer ? flipped : parity);
  });

  Value stays = isBelow(number, queue.slots - 1);
  Value following = arith::AddIOp::create(b, number, getI32(1));
  LLVM::StoreOp::create(
      b, arith::SelectOp::create(b, stays, following, getI32(0)), queue.next);
  LLVM::StoreOp::create(b, arith::SelectOp::create(b, stays, parity, flipped),
                        queue.parity);
  LLVM::StoreOp::create(b, load(queue.newer), queue.older);
  LLVM::StoreOp::create(b, number, queue.newer);
  return slot;
}

Poly Roles::acquire(Value value) {
  Queue &queue = queues[value];
  Poly slot = advance(queue, /*isProducer=*/true);
  if (uint64_t bytes = queue.op.getBoxBytes())
    onBarrier("mbarrier.arrive.expect_tx.shared::cta.b64 _,",
              queue.getFull(slot), ", " + std::to_string(bytes), isLeader);
  return slot;
}

void Roles::commit(Value value) {
  Queue &queue = queues[value];
  if (!queue.op.getByThreads())
    return;
  Poly full = queue.getFull(thread.addLeaf(load(queue.newer)));
  // The first holds the phase open until the thread's copies have landed.
  onBarrier("cp.async.mbarrier.arrive.shared::cta.b64", full, "");
  onBarrier("mbarrier.arrive.shared::cta.b64 _,", full, "");
}

Poly Roles::await(Value value) {
  Queue &queue = queues[value];
  Poly slot = advance(queue, /*isProducer=*/false);
  // `wgmma` reads through another proxy than threads write through.
  if (queue.op.getByThreads())
    run("fence.proxy.async.shared::cta");
  return slot;
}

/// One lane of each warp tells each block of the cluster.
void Roles::release(Value value, bool older) {
  Queue &queue = queues[value];
  Value variable = older ? queue.older : queue.newer;
  Value slot = load(variable);
  LLVM::StoreOp::create(b, getI32(-1), variable);
  Value lane = arith::AndIOp::create(b, thread.getId(), getI32(kWarpSize - 1));
  Value tells = arith::AndIOp::create(b, isBelow(slot, queue.slots),
                                      isBelow(lane, schedule.getCluster()));
  Poly empty = queue.getEmpty(thread.addLeaf(slot));
  if (schedule.getCluster() == 1)
    return onBarrier("mbarrier.arrive.shared::cta.b64 _,", empty, "", tells);

  auto [pointer, immediate] = shared.getAddress(empty);
  Value own = LLVM::PtrToIntOp::create(
      b, i32, thread.getPointer(pointer, immediate, 1));
  InlinePTX ptx(b);
  std::string guard = ptx.addGuard(tells);
  std::string address = ptx.add(own);
  ptx.emit("{ .reg .b32 remote; " + guard +
           "mapa.shared::cluster.u32 remote, " + address + ", " +
           ptx.add(lane) + "; " + guard +
           "mbarrier.arrive.shared::cluster.b64 _, [remote]; }");
}

//===----------------------------------------------------------------------===//
// Boxes
//===----------------------------------------------------------------------===//

/// A box is one panel of the tile, or this block's share of a panel's lines.
template <typename BoxOp>
void Roles::forEachBox(BoxOp op, Value buffer, const SharedTile &tile,
                       ArrayRef<Poly> origin, int64_t sharers, MoveFn move) {
  unsigned inner = op.getInner();
  const SharedLayout &layout = tile.layout;
  int64_t pitch = layout.getPitch(inner);
  int64_t length = pitch / layout.elementBytes;
  int64_t lines = layout.shape.getSizes()[1 - inner] / sharers;
  SmallVector<int64_t> box(origin.size(), 1);
  box.front() = length;
  box[op.getAcross()] = lines;
  ImplicitLocOpBuilder &host = thread.host;
  Value map = MapAddressOp::create(
      b, b.getType<LLVM::LLVMPointerType>(),
      TensorMapOp::create(host, getTensorMapType(b.getContext()),
                          getDevicePointer(host, buffer), op.getOffset(),
                          op.getSizes(), op.getStrides(), box,
                          layout.elementBytes,
                          getElementTypeOrSelf(buffer).isF32()));
  Poly firstLine = sharers == 1 ? 0 : rank * lines;
  SmallVector<Element> corner(origin.begin(), origin.end());
  corner[op.getAcross()] = origin[op.getAcross()] + firstLine;
  Coordinates at(2);
  for (; at[inner] < layout.shape.getSizes()[inner]; at[inner] += length) {
    corner.front() = origin.front() + at[inner];
    move(map, tile.offset + layout.getOffset(at) + firstLine * pitch,
         thread.toValues(corner));
  }
}

void Roles::copyBox(CopyBoxOp op, const SharedTile &dest, const Poly &slot,
                    ArrayRef<Poly> origin) {
  int64_t sharers = op.getMulticast() ? schedule.getCluster() : 1;
  auto full = shared.getAddress(queues[op.getQueue()].getFull(slot));
  forEachBox(op, op.getSource(), dest, origin, sharers,
             [&](Value map, const Poly &offset, ArrayRef<Value> coordinates) {
               auto [pointer, immediate] = shared.getAddress(offset);
               InlinePTX ptx(b);
               std::string text = isLeader ? ptx.addGuard(isLeader) : "";
               text += llvm::formatv(
                   "cp.async.bulk.tensor.{0}d.shared::cluster.global."
                   "mbarrier::complete_tx::bytes",
                   coordinates.size());
               text += sharers > 1 ? ".multicast::cluster " : " ";
               text += ptx.addAddress(pointer, immediate);
               text += ", [" + ptx.add(map);
               text += ", " + ptx.addList(coordinates);
               text += "], " + ptx.addAddress(full.first, full.second);
               if (sharers > 1)
                 text += ", " + ptx.add(thread.getConstant((1 << sharers) - 1,
                                                           b.getI16Type()));
               ptx.emit(text);
             });
}

/// The tile's memory is written again only once TMA has read it, which is
/// usually long before.
void Roles::writeBox(WriteBoxOp op, const Layout &layout,
                     ArrayRef<Value> values, ArrayRef<Poly> origin) {
  SharedLayout swizzled = SharedLayout::swizzled(
      layout.shape.getSizes(), getStorageBytes(values.front().getType()),
      op.getInner());
  SharedTile tile{swizzled, shared.allocateFresh(swizzled.getBytes(), 1024)};
  writesBoxes = true;
  run("cp.async.bulk.wait_group.read 0", isLeader);
  thread.synchronize();
  shared.write(tile, layout, values, /*hasStoreMatrix=*/true);
  run("fence.proxy.async.shared::cta");
  thread.synchronize();
  forEachBox(op, op.getDest(), tile, origin, 1,
             [&](Value map, const Poly &offset, ArrayRef<Value> coordinates) {
               auto [pointer, immediate] = shared.getAddress(offset);
               InlinePTX ptx(b);
               std::string text = ptx.addGuard(isLeader);
               text += llvm::formatv(
                   "cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group",
                   coordinates.size());
               text += " [" + ptx.add(map);
               text += ", " + ptx.addList(coordinates);
               text += "], " + ptx.addAddress(pointer, immediate);
               ptx.emit(text);
             });
  run("cp.async.bulk.commit_group", isLeader);
}
