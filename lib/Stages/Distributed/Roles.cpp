#include "Roles.h"

#include "CheckTiles.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "llvm/Support/FormatVariadic.h"

#include "raddle/Core/Support/Holds.h"
#include <set>

using namespace mlir;
using namespace mlir::raddle;
using arith::CmpIPredicate;

Roles::Roles(Thread &thread, SharedMemory &shared, ScheduleAttr schedule)
    : thread(thread), shared(shared), b(thread.b), schedule(schedule),
      cluster(schedule.getCluster()), i32(b.getI32Type()) {}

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

/// Those that use the queue in such an op.
template <typename OpTy>
static std::set<unsigned> findRoles(SpecializeOp roles, QueueOp queue) {
  std::set<unsigned> found;
  for (Operation *user : queue->getUsers())
    if (isa<OpTy>(user))
      found.insert(roles.findRole(user->getParentRegion()));
  return found;
}

template <typename OpTy>
static int64_t countWarps(SpecializeOp roles, QueueOp queue) {
  int64_t warps = 0;
  for (unsigned role : findRoles<OpTy>(roles, queue))
    warps += roles.getWarps()[role];
  return warps;
}

void Roles::initializeQueues(SpecializeOp op) {
  thread.ifThen({{}, {isBelow(thread.getId(), 1)}}, [&] {
    if (schedule.getPrefetch())
      prefetchMaps(op);
    for (auto &[value, queue] : queues) {
      int64_t fillers = queue.op.getBoxBytes() != 0;
      if (queue.op.getByThreads())
        fillers += countWarps<AcquireOp>(op, queue.op) * kWarpSize;
      int64_t readers =
          countWarps<AwaitOp>(op, queue.op) * cluster /
          std::max<int64_t>(findRoles<SkipOp>(op, queue.op).size(), 1);
      for (int64_t slot = 0; slot < queue.slots; ++slot)
        for (const auto &[barrier, count] :
             {std::pair{queue.getFull(slot), fillers},
              {queue.getEmpty(slot), readers}})
          NVVM::MBarrierInitOp::create(b, shared.getPointer(barrier),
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

/// Whether one thread can do all that the role does.
static bool onlyCopiesBoxes(Region &role) {
  return !role.walk([](Operation *op) {
                auto acquire = dyn_cast<AcquireOp>(op);
                bool needsAll =
                    isa<AwaitOp, TakeTurnOp, PassTurnOp, gpu::BarrierOp>(op) ||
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
          .firstWarpgroup = first / kWarpgroupWarps,
          .readsByThreads = holdsAny<vector::TransferReadOp>(region)};
  role.warpgroup = thread.space.floorDiv(
      thread.addLeaf(arith::SubIOp::create(b, warp, getI32(first)),
                     {0, role.warps - 1}),
      kWarpgroupWarps);
  if (holdsAny<CopyBoxOp>(region))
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
  allocateBoxBuffers(region);
  bool goesRound = region
                       .walk([](TakeTurnOp take) {
                         return take.getRole() ? WalkResult::advance()
                                               : WalkResult::interrupt();
                       })
                       .wasInterrupted();
  if (goesRound)
    emitOwnTurn(/*passes=*/true, role.warps / kWarpgroupWarps - 1);
  thread.inRole(first, role.warps, number + 1,
                [&] { thread.ifThen(works, [&] { build(region.front()); }); });
  // The last turn that is passed must be taken too.
  if (goesRound)
    emitOwnTurn(/*passes=*/false, 0);
  // No copy may outlive its thread, or its block's shared memory.
  if (holdsAny<CopyTileOp>(region)) {
    NVVM::CpAsyncCommitGroupOp::create(b);
    NVVM::CpAsyncWaitGroupOp::create(b, 0);
  }
  if (!role.boxWrites.empty())
    NVVM::CpAsyncBulkWaitGroupOp::create(b, 0, b.getUnitAttr());
  // A cluster's barrier counts every thread.
  if (!holdsAny<SumPartsOp>(region) &&
      llvm::any_of(op.getRoles(), holdsAny<SumPartsOp>)) {
    NVVM::ClusterArriveRelaxedOp::create(b, nullptr);
    NVVM::ClusterWaitOp::create(b, nullptr);
  }
  role = {};
}

void Roles::split(SpecializeOp op, function_ref<void(Block &)> build) {
  shared.pinBase();
  initializeQueues(op);
  thread.awaitEarlierLaunch();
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
  if (schedule.countClusterBlocks() == 1)
    return;
  // A block's shared memory must outlive the others' accesses to it, and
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

/// In the first round all slots are empty, which the opposite parity of a fresh
/// barrier says.
Poly Roles::waitForSlot(Queue &queue, bool isProducer) {
  Poly slot = thread.addLeaf(load(queue.next), {0, queue.slots - 1});
  Value parity = load(queue.parity);
  if (isProducer)
    parity = arith::XOrIOp::create(b, parity, getI32(1));
  // A thread that the queue does not wait for could fall two phases behind,
  // and then wait for a parity that has come and gone.
  Predicate takesPart;
  if (isProducer && role.isLeader && !queue.op.getByThreads())
    takesPart.flags = {role.isLeader};
  thread.ifThen(takesPart, [&] {
    waitForPhase(isProducer ? queue.getEmpty(slot) : queue.getFull(slot),
                 parity);
  });
  advance(queue);
  return slot;
}

void Roles::advance(Queue &queue) {
  Value number = load(queue.next);
  Value parity = load(queue.parity);
  Value flipped = arith::XOrIOp::create(b, parity, getI32(1));
  Value stays = isBelow(number, queue.slots - 1);
  Value following = arith::AddIOp::create(b, number, getI32(1));
  LLVM::StoreOp::create(
      b, arith::SelectOp::create(b, stays, following, getI32(0)), queue.next);
  LLVM::StoreOp::create(b, arith::SelectOp::create(b, stays, parity, flipped),
                        queue.parity);
}

void Roles::skip(Value queue) { advance(queues[queue]); }

Poly Roles::acquire(Value value) {
  Queue &queue = queues[value];
  Poly slot = waitForSlot(queue, /*isProducer=*/true);
  if (auto bytes = static_cast<int64_t>(queue.op.getBoxBytes()))
    NVVM::MBarrierArriveExpectTxOp::create(
        b, Type(), shared.getPointer(queue.getFull(slot)), getI32(bytes),
        NVVM::MemScopeKind::CTA, /*relaxed=*/false, role.isLeader);
  return slot;
}

void Roles::commit(Value value, const Poly &slot) {
  Queue &queue = queues[value];
  if (!queue.op.getByThreads())
    return;
  Value full = shared.getPointer(queue.getFull(slot));
  // The first holds the phase open until the thread's copies have landed.
  NVVM::CpAsyncMBarrierArriveOp::create(b, full);
  NVVM::MBarrierArriveOp::create(b, Type(), full, Value());
}

Poly Roles::await(Value value) {
  Queue &queue = queues[value];
  Poly slot = waitForSlot(queue, /*isProducer=*/false);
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
  std::string own = ptx.add(LLVM::PtrToIntOp::create(
      b, i32, shared.getPointer(queue.getEmpty(slot))));
  ptx.emit("{ .reg .b32 remote; " + guard +
           "mapa.shared::cluster.u32 remote, " + own + ", " + ptx.add(lane) +
           "; " + guard + "mbarrier.arrive.shared::cluster.b64 _, [remote]; }");
}

/// The number of the first barrier for turns, after the block's and the roles'.
constexpr int64_t kFirstTurnBarrier = 1 + kMaxRoles;

void Roles::emitTurn(Operation *op, StringRef instruction, unsigned taker,
                     unsigned giver, Value condition) {
  ArrayRef<int64_t> warps = op->getParentOfType<SpecializeOp>().getWarps();
  InlinePTX ptx(b);
  ptx.emit(llvm::formatv("{0}{1} {2}, {3}", ptx.addGuard(condition),
                         instruction, kFirstTurnBarrier + taker,
                         (warps[taker] + warps[giver]) * kWarpSize));
}

void Roles::emitOwnTurn(bool passes, std::optional<int64_t> only) {
  Predicate guard;
  if (only)
    guard.bounds.requireWithin(role.warpgroup, *only, *only + 1, thread.space);
  Poly taker = role.warpgroup;
  if (passes)
    taker = thread.space.mod(taker + 1, role.warps / kWarpgroupWarps);
  Value barrier = thread.castInteger(
      thread.toValue(taker + kFirstTurnBarrier + role.firstWarpgroup), i32);
  Value condition = thread.toValue(guard);
  InlinePTX ptx(b);
  std::string prefix = ptx.addGuard(condition);
  ptx.emit(llvm::formatv("{0}{1} {2}, {3}", prefix,
                         passes ? "bar.arrive" : "bar.sync", ptx.add(barrier),
                         2 * kWarpgroupWarps * kWarpSize));
}

static unsigned getRole(Operation *op) {
  return op->getParentOfType<SpecializeOp>().findRole(op->getParentRegion());
}

void Roles::takeTurn(TakeTurnOp op, Value condition) {
  if (std::optional<uint64_t> giver = op.getRole())
    return emitTurn(op, "bar.sync", getRole(op), *giver, condition);
  emitOwnTurn(/*passes=*/false);
}

void Roles::passTurn(PassTurnOp op) {
  if (std::optional<uint64_t> taker = op.getRole())
    return emitTurn(op, "bar.arrive", *taker, getRole(op),
                    thread.toValue(Predicate()));
  emitOwnTurn(/*passes=*/true);
}
