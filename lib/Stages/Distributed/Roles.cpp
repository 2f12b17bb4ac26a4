#include "Roles.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Builder/InlinePTX.h"

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpIPredicate;

Roles::Roles(Thread &thread, SharedMemory &shared, int64_t cluster)
    : thread(thread), shared(shared), b(thread.b), cluster(cluster),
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

Value Roles::getPointer(const Poly &offset) {
  auto [pointer, immediate] = shared.getAddress(offset);
  return thread.getPointer(pointer, immediate, 1);
}

/// TMA and `wgmma` see shared memory through another proxy than threads do.
void Roles::fenceAsyncProxy() {
  NVVM::FenceProxyOp::create(
      b, NVVM::ProxyKind::async_shared,
      b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

//===----------------------------------------------------------------------===//
// The split
//===----------------------------------------------------------------------===//

void Roles::addQueue(QueueOp op) {
  int64_t slots = op.getType().getDimSize(0);
  queues[op] = {op, slots, shared.allocateFresh(16 * slots, 8),
                createVariable(0), createVariable(0)};
}

/// The warps of the roles that use the queue in such an op.
template <typename OpTy>
static int64_t countWarps(SpecializeOp roles, QueueOp queue) {
  llvm::SmallDenseSet<unsigned> seen;
  int64_t warps = 0;
  for (Operation *user : queue->getUsers())
    if (unsigned role = roles.findRole(user->getParentRegion());
        isa<OpTy>(user) && seen.insert(role).second)
      warps += roles.getWarps()[role];
  return warps;
}

void Roles::initializeQueues(SpecializeOp op) {
  thread.ifThen({{}, {isBelow(thread.getId(), 1)}}, [&] {
    for (auto &[value, queue] : queues) {
      int64_t fillers = queue.op.getBoxBytes() != 0;
      if (queue.op.getByThreads())
        fillers += countWarps<AcquireOp>(op, queue.op) * kWarpSize;
      int64_t readers = countWarps<AwaitOp>(op, queue.op) * cluster;
      for (int64_t slot = 0; slot < queue.slots; ++slot)
        for (const auto &[barrier, count] :
             {std::pair{queue.getFull(slot), fillers},
              {queue.getEmpty(slot), readers}})
          NVVM::MBarrierInitOp::create(b, getPointer(barrier),
                                       getI32(std::max<int64_t>(count, 1)),
                                       Value());
    }
    NVVM::FenceMbarrierInitOp::create(b);
    fenceAsyncProxy();
  });
  thread.synchronize();
  if (cluster == 1)
    return;
  // The fence has released all that the other block needs to see.
  NVVM::ClusterArriveRelaxedOp::create(b, nullptr);
  NVVM::ClusterWaitOp::create(b, nullptr);
}

template <typename... OpTys>
static bool holds(Region &region) {
  return region
      .walk([](Operation *op) {
        return isa<OpTys...>(op) ? WalkResult::interrupt()
                                 : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether one thread can do all that the role does.
static bool onlyCopiesBoxes(Region &role) {
  return !role.walk([](Operation *op) {
                auto acquire = dyn_cast<AcquireOp>(op);
                bool needsAll = isa<AwaitOp, gpu::BarrierOp>(op) ||
                                llvm::any_of(op->getResultTypes(),
                                             llvm::IsaPred<VectorType>) ||
                                (acquire && acquire.getQueue()
                                                .getDefiningOp<QueueOp>()
                                                .getByThreads());
                return needsAll ? WalkResult::interrupt()
                                : WalkResult::advance();
              })
              .wasInterrupted();
}

void Roles::buildRole(SpecializeOp op, unsigned number, Value warp,
                      function_ref<void(Block &)> build) {
  Region &region = op.getRoles()[number];
  int64_t first = llvm::sum_of(op.getWarps().take_front(number));
  int64_t registers = op.getRegisters()[number];
  if (int64_t atLaunch = getLaunchRegisters(op.getAllWarps());
      registers != atLaunch)
    NVVM::SetMaxRegisterOp::create(b, registers,
                                   registers < atLaunch
                                       ? NVVM::SetMaxRegisterAction::decrease
                                       : NVVM::SetMaxRegisterAction::increase);

  role = {.warps = op.getWarps()[number],
          .readsByThreads = holds<vector::TransferReadOp>(region)};
  role.warpgroup = thread.space.floorDiv(
      thread.addLeaf(arith::SubIOp::create(b, warp, getI32(first)),
                     {0, role.warps - 1}),
      kWarpgroupWarps);
  if (holds<CopyBoxOp>(region))
    role.isLeader = arith::AndIOp::create(
        b, NVVM::ElectSyncOp::create(b, b.getI1Type(), Value()),
        arith::CmpIOp::create(b, CmpIPredicate::eq, warp, getI32(first)));
  else
    role.isLeader = arith::CmpIOp::create(b, CmpIPredicate::eq, thread.getId(),
                                          getI32(first * kWarpSize));
  Predicate works;
  if (onlyCopiesBoxes(region))
    works.flags = {std::exchange(role.isLeader, Value())};

  shared.keepAll();
  thread.inRole(first, role.warps, number + 1,
                [&] { thread.ifThen(works, [&] { build(region.front()); }); });
  // No copy may outlive its thread, or its block's shared memory.
  if (holds<CopyTileOp>(region)) {
    NVVM::CpAsyncCommitGroupOp::create(b);
    NVVM::CpAsyncWaitGroupOp::create(b, 0);
  }
  if (role.writesBoxes)
    NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, b.getUnitAttr());
  role = {};
}

void Roles::split(SpecializeOp op, function_ref<void(Block &)> build) {
  shared.pinBase();
  initializeQueues(op);
  // Without a number of blocks, ptxas ignores setmaxnreg.
  op->getParentOfType<gpu::LaunchOp>()->setAttr(
      NVVM::NVVMDialect::getMinctasmAttrName(), b.getI32IntegerAttr(1));
  Value warp = NVVM::ShflOp::create(
      b, i32, getI32(-1), arith::ShRUIOp::create(b, thread.getId(), getI32(5)),
      getI32(0), getI32(kWarpSize - 1), NVVM::ShflKind::idx, nullptr);
  rank = thread.space.mod(
      thread.addLeaf(gpu::BlockIdOp::create(b, gpu::Dimension::x),
                     {0, INT32_MAX}),
      cluster);

  std::function<void(unsigned)> buildFrom = [&](unsigned number) {
    if (number + 1 == op.getRoles().size())
      return buildRole(op, number, warp, build);
    auto branch = scf::IfOp::create(
        b, isBelow(warp, llvm::sum_of(op.getWarps().take_front(number + 1))),
        /*withElseRegion=*/true);
    thread.inRegion(branch.elseBlock(), /*isLoop=*/false,
                    [&] { buildFrom(number + 1); });
    thread.inRegion(branch.thenBlock(), /*isLoop=*/false,
                    [&] { buildRole(op, number, warp, build); });
  };
  buildFrom(0);
  if (cluster == 1)
    return;
  // A block's barriers must outlive the other block's arrivals at them, and
  // only an arrival that releases says that those are complete.
  NVVM::ClusterArriveOp::create(b, nullptr);
  NVVM::ClusterWaitOp::create(b, nullptr);
}

//===----------------------------------------------------------------------===//
// Queues
//===----------------------------------------------------------------------===//

/// As a loop of LLVM's this would split the block, and conversions would no
/// longer pair up across it. NVVM's own loop adds a sleep.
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
  if (isProducer && role.isLeader && !queue.op.getByThreads())
    takesPart.flags = {role.isLeader};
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
  return slot;
}

Poly Roles::acquire(Value value) {
  Queue &queue = queues[value];
  Poly slot = advance(queue, /*isProducer=*/true);
  if (auto bytes = static_cast<int64_t>(queue.op.getBoxBytes()))
    NVVM::MBarrierArriveExpectTxOp::create(
        b, Type(), getPointer(queue.getFull(slot)), getI32(bytes),
        NVVM::MemScopeKind::CTA, /*relaxed=*/false, role.isLeader);
  return slot;
}

void Roles::commit(Value value, const Poly &slot) {
  Queue &queue = queues[value];
  if (!queue.op.getByThreads())
    return;
  Value full = getPointer(queue.getFull(slot));
  // The first holds the phase open until the thread's copies have landed.
  NVVM::CpAsyncMBarrierArriveOp::create(b, full);
  NVVM::MBarrierArriveOp::create(b, Type(), full, Value());
}

Poly Roles::await(Value value) {
  Queue &queue = queues[value];
  Poly slot = advance(queue, /*isProducer=*/false);
  if (queue.op.getByThreads())
    fenceAsyncProxy();
  return slot;
}

/// One lane of each warp tells each block of the cluster. NVVM's arrival has no
/// predicate, and a branch would split the loop between two products.
void Roles::release(Value value, const Poly &slot) {
  Queue &queue = queues[value];
  if (role.readsByThreads)
    NVVM::SyncWarpOp::create(b, getI32(-1));
  Value lane = arith::AndIOp::create(b, thread.getId(), getI32(kWarpSize - 1));
  Predicate tells{{}, {isBelow(lane, cluster)}};
  tells.bounds.requireNonNegative(slot, thread.space);

  InlinePTX ptx(b);
  std::string guard = ptx.addGuard(thread.toValue(tells));
  if (cluster == 1) {
    auto [pointer, immediate] = shared.getAddress(queue.getEmpty(slot));
    ptx.emit(guard + "mbarrier.arrive.shared::cta.b64 _, " +
             ptx.addAddress(pointer, immediate));
    return;
  }
  std::string own = ptx.add(
      LLVM::PtrToIntOp::create(b, i32, getPointer(queue.getEmpty(slot))));
  ptx.emit("{ .reg .b32 remote; " + guard +
           "mapa.shared::cluster.u32 remote, " + own + ", " + ptx.add(lane) +
           "; " + guard + "mbarrier.arrive.shared::cluster.b64 _, [remote]; }");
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
  int64_t sharers = op.getMulticast() ? cluster : 1;
  Value full = getPointer(queues[op.getQueue()].getFull(slot));
  Value mask = sharers > 1
                   ? thread.getConstant((1 << sharers) - 1, b.getI16Type())
                   : Value();
  auto copy = [&](Value map, const Poly &offset, ArrayRef<Value> coordinates) {
    Value to = getPointer(offset);
    // Only the form with a predicate takes the block's own address space.
    if (!role.isLeader) {
      to = LLVM::PtrToIntOp::create(b, i32, to);
      to = LLVM::IntToPtrOp::create(
          b,
          b.getType<LLVM::LLVMPointerType>(
              static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster)),
          to);
    }
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        b, to, map, coordinates, full, ValueRange(), mask, Value(),
        NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false, nullptr, role.isLeader);
  };
  forEachBox(op, op.getSource(), dest, origin, sharers, copy);
}

/// The tile's memory is written again only once TMA has read it, which is
/// usually long before.
void Roles::writeBox(WriteBoxOp op, const Layout &layout,
                     ArrayRef<Value> values, ArrayRef<Poly> origin) {
  SharedLayout swizzled = SharedLayout::swizzled(
      layout.getSizes(), getStorageBytes(values.front().getType()),
      op.getInner());
  SharedTile tile{swizzled,
                  shared.allocateFresh(swizzled.getBytes(), kSwizzleAlignment)};
  role.writesBoxes = true;
  NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, b.getUnitAttr());
  thread.synchronize();
  shared.write(tile, layout, values, /*hasStoreMatrix=*/true);
  fenceAsyncProxy();
  thread.synchronize();
  forEachBox(op, op.getDest(), tile, origin, 1,
             [&](Value map, const Poly &offset, ArrayRef<Value> coordinates) {
               NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
                   b, map, getPointer(offset), coordinates, Value(),
                   NVVM::TMAStoreMode::TILE, role.isLeader);
             });
  NVVM::CpAsyncBulkCommitGroupOp::create(b);
}
