// Makes kernels of the loops and vector ops that bufferized host code holds.
//
// A parallel loop is a kernel of its own. Other work that stands together in a
// block shares one. A loop that cannot or should not be a kernel stays on the
// host, and its body is searched in turn. Last, the stores that the host is
// left with become kernels too, so that their values are parameters, not
// uploads.

#include "DeviceCode.h"
#include "Obstacles.h"
#include "ParallelNest.h"
#include "raddle/Stages/DeviceCode/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/Remarks.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_OUTLINEDEVICECODE
#include "raddle/Stages/DeviceCode/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// A parallel loop of this many points is worth a launch in each iteration of a
/// sequential loop around it.
constexpr int64_t kWidePoints = 4096;
/// The words that a kernel's 4 KiB of parameters hold, less a few.
constexpr size_t kMaxStores = 500;

static bool isVector(Value value) { return isa<VectorType>(value.getType()); }
//===----------------------------------------------------------------------===//
// What belongs on the device
//===----------------------------------------------------------------------===//

bool raddle::isFreeOp(Operation *op) {
  return op->hasTrait<OpTrait::ConstantLike>() ||
         (isa<vector::CreateMaskOp, vector::ConstantMaskOp, vector::StepOp,
              vector::BroadcastOp>(op) &&
          llvm::none_of(op->getOperands(), isVector));
}

/// The host would build it a lane at a time.
static bool isLargeResult(Operation *op) {
  constexpr int64_t kMaxHostLanes = 1024;
  auto type = dyn_cast<VectorType>(op->getResult(0).getType());
  return type && type.getNumElements() > kMaxHostLanes &&
         llvm::any_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>);
}

static bool isVectorWork(Operation *op) {
  return op->getNumRegions() == 0 && (!isFreeOp(op) || isLargeResult(op)) &&
         !op->hasTrait<OpTrait::IsTerminator>() &&
         !isa<vector::PrintOp, func::CallOp>(op) &&
         (llvm::any_of(op->getOperands(), isVector) ||
          llvm::any_of(op->getResults(), isVector));
}

static bool isPureOrAsserts(Operation *root) {
  return onlyAsserts(root, [](Operation *) { return true; });
}

static bool isElementWork(Operation *op) {
  return isa<memref::LoadOp, memref::StoreOp>(op) || isAtomic(op) ||
         isVectorWork(op);
}

/// The host reads and writes single elements itself, but none in a loop.
static bool needsDevice(Operation *root) {
  auto holds = [&](Operation *loop) { return loop && root->isAncestor(loop); };
  return contains(root, [&](Operation *op) {
    if (isVectorWork(op) || isAtomic(op) || isMapped(op) ||
        isa<gpu::LaunchOp, gpu::PrintfOp>(op))
      return true;
    if (isa<memref::CopyOp>(op))
      return holds(op->getParentOfType<scf::ForallOp>());
    return isElementWork(op) &&
           holds(op->getParentOfType<LoopLikeOpInterface>());
  });
}

namespace {
/// Ops of one block that will run in one kernel, at the place of the last.
struct Group {
  SetVector<Operation *> ops;
  SmallVector<BufferAccess> accesses;
};

/// What `raddle explain` is told of a kernel, once that has a name.
struct Remark {
  StringRef name;
  Location loc;
  StringRef text;
};

class Outliner {
public:
  explicit Outliner(ModuleOp module) : aliases(module), symbols(module) {}
  void parallelizeScatters(func::FuncOp function) const {
    raddle::parallelizeScatters(function, aliases);
  }
  LogicalResult search(Block &block);
  LogicalResult searchStores(Block &block, DenseMap<Value, bool> &isOnHost);
  void outlineKernels();

private:
  bool prefersHost(Operation *root) const;
  bool mustFollow(Operation *op, const Group &group) const;
  LogicalResult keepOnHost(Operation *op);
  void explainPlainRoute(const Group &group, Obstacle obstacle,
                         SmallVectorImpl<Remark> &remarks) const;
  LogicalResult launch(Group group);
  LogicalResult lowerThreadCode(Operation *kernel, ArrayRef<OpFoldResult> block,
                                ArrayRef<Remark> remarks);
  LogicalResult takeLaunch(gpu::LaunchOp launch);

  BufferAliases aliases;
  SymbolTable symbols;
  SmallVector<std::pair<Operation *, SmallVector<Remark, 0>>> kernels;
  DenseSet<Operation *> threadKernels;
};
} // namespace

/// Whether sequential code only steers loops that can fill the device.
bool Outliner::prefersHost(Operation *root) const {
  bool hasGrid = false;
  bool hasOtherWork = false;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    std::optional<ParallelNest> nest = ParallelNest::match(op, aliases);
    hasGrid |= isMappedToBlocks(op);
    if (nest && nest->boundPoints().value_or(kWidePoints) >= kWidePoints)
      return WalkResult::skip();
    // The host may read a condition or a size between two launches.
    hasOtherWork |= isElementWork(op) && !isa<memref::LoadOp>(op);
    hasOtherWork |= isa<memref::LoadOp>(op) && !isa<scf::WhileOp>(root);
    return WalkResult::advance();
  });
  return hasGrid || !hasOtherWork;
}

static bool usesResults(Operation *root, const Group &group) {
  return contains(root, [&](Operation *op) {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      return group.ops.contains(operand.getDefiningOp());
    });
  });
}

/// Whether the host op cannot run ahead of the group that it stands behind.
bool Outliner::mustFollow(Operation *op, const Group &group) const {
  if (usesResults(op, group))
    return true;
  if (isPureOrAsserts(op))
    return op->hasTrait<OpTrait::IsTerminator>();
  if (!isa<memref::AllocOp, memref::CopyOp, memref::LoadOp>(op))
    return true;
  for (const BufferAccess &own : aliases.getAccesses(op))
    for (const BufferAccess &other : group.accesses)
      if ((own.writes || other.writes) &&
          aliases.mayAlias(own.buffer, other.buffer))
        return true;
  return false;
}

LogicalResult Outliner::keepOnHost(Operation *op) {
  if (isMapped(op) && canIgnoreMapping(op)) {
    cast<scf::ForallOp>(op).removeMappingAttr();
    op->setAttr(kNoteAttr,
                StringAttr::get(op->getContext(),
                                "this loop cannot be one kernel, so the host "
                                "runs it, and launches kernels in each trip"));
  } else if (isMapped(op)) {
    return reportObstacle(findObstacle(op),
                          "an scf.forall that is mapped to the GPU");
  }
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (failed(search(block)))
        return failure();
  return success();
}

LogicalResult Outliner::search(Block &block) {
  Group group;
  auto close = [&] { return launch(std::exchange(group, {})); };
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (auto own = dyn_cast<gpu::LaunchOp>(op)) {
      if (failed(close()) || failed(takeLaunch(own)))
        return failure();
      continue;
    }
    bool isWork = needsDevice(op);
    if (!isWork && (group.ops.empty() || !mustFollow(op, group)))
      continue;
    // Scalars that follow from the group's values, and their checks, are
    // cheaper where those are.
    bool fits =
        (isWork || isElementWork(op) ||
         (isPureOrAsserts(op) && !op->hasTrait<OpTrait::IsTerminator>())) &&
        !findObstacle(op);
    bool isGrid = fits && ParallelNest::match(op, aliases);
    if (fits && !isGrid && isWork && op->getNumRegions() != 0)
      fits = !prefersHost(op);
    if ((!fits || isGrid) && failed(close()))
      return failure();
    if (!fits) {
      if (isWork && failed(keepOnHost(op)))
        return failure();
      continue;
    }
    group.ops.insert(op);
    llvm::append_range(group.accesses, aliases.getAccesses(op));
    if (isGrid && failed(close()))
      return failure();
  }
  return close();
}

/// `isOnHost` remembers the buffers that were asked about.
static bool isUpload(Operation *op, DenseMap<Value, bool> &isOnHost) {
  auto store = dyn_cast<memref::StoreOp>(op);
  if (!store || !isGlobalBuffer(store.getMemRefType()) ||
      isa<ShapedType>(store.getValue().getType()))
    return false;
  auto [known, isNew] = isOnHost.try_emplace(store.getMemRef());
  if (isNew)
    known->second = staysOnHost(store.getMemRef());
  return !known->second;
}

/// In words of eight bytes, at most.
static size_t countParameters(ArrayRef<Operation *> ops) {
  DenseSet<Value> seen;
  size_t words = 0;
  for (Operation *op : ops)
    for (Value operand : op->getOperands()) {
      if (matchPattern(operand, m_Constant()) || !seen.insert(operand).second)
        continue;
      auto buffer = dyn_cast<MemRefType>(operand.getType());
      words += buffer ? 2 + (2 * buffer.getRank())
                      : llvm::divideCeil(getStorageBytes(operand.getType()), 8);
    }
  return words;
}

/// Stores that stand together share a kernel. Too many for one stay uploads.
LogicalResult Outliner::searchStores(Block &block,
                                     DenseMap<Value, bool> &isOnHost) {
  Group group;
  auto close = [&] {
    Group stores = std::exchange(group, {});
    if (stores.ops.size() > kMaxStores ||
        countParameters(stores.ops.getArrayRef()) > kMaxStores)
      return success();
    return launch(std::move(stores));
  };
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (isUpload(op, isOnHost)) {
      group.ops.insert(op);
      Value buffer = cast<memref::StoreOp>(op).getMemRef();
      if (group.accesses.empty() || group.accesses.back().buffer != buffer)
        group.accesses.push_back({op, buffer, /*writes=*/true});
      continue;
    }
    if (!group.ops.empty() && mustFollow(op, group) && failed(close()))
      return failure();
    if (isMapped(op) || isa_and_present<gpu::GPUDialect>(op->getDialect()))
      continue;
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        if (failed(searchStores(inner, isOnHost)))
          return failure();
  }
  return close();
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static SmallVector<Remark, 0> listMembers(const Group &group) {
  SmallVector<Remark, 0> remarks;
  for (Operation *root : group.ops)
    root->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isElementWork(op) || isa<LoopLikeOpInterface>(op))
        remarks.push_back({fusion_remark::kFused, op->getLoc(),
                           op->getName().getStringRef()});
      if (auto note = op->getAttrOfType<StringAttr>(kNoteAttr))
        remarks.push_back({fusion_remark::kNote, op->getLoc(), note});
    });
  return remarks;
}

void Outliner::explainPlainRoute(const Group &group, Obstacle obstacle,
                                 SmallVectorImpl<Remark> &remarks) const {
  auto holds = [&](function_ref<bool(Operation *)> test) {
    return llvm::any_of(group.ops,
                        [&](Operation *op) { return contains(op, test); });
  };
  Location loc = group.ops.front()->getLoc();
  if (llvm::all_of(group.ops, llvm::IsaPred<memref::StoreOp>))
    return remarks.push_back(
        {fusion_remark::kPlain, loc, "it only stores the host's scalars"});
  if (obstacle.op && holds(isVectorWork))
    remarks.push_back(
        {fusion_remark::kPlain, obstacle.op->getLoc(), obstacle.why});
  else
    remarks.push_back({fusion_remark::kPlain, loc, "it is scalar code"});
  if (!holds([&](Operation *op) {
        return ParallelNest::match(op, aliases).has_value();
      }))
    remarks.push_back({fusion_remark::kNote, loc,
                       "no loop is provably parallel, so one thread runs all"});
}

LogicalResult Outliner::launch(Group group) {
  if (group.ops.empty())
    return success();
  for (Operation *op : group.ops.getArrayRef().drop_back())
    op->moveBefore(group.ops.back());
  for (Operation *op : group.ops)
    op->walk([&](memref::GetGlobalOp global) {
      global->moveBefore(group.ops.front());
    });
  SmallVector<Remark, 0> remarks = listMembers(group);
  sendResults(group.ops);
  // An allocation still needs affine.min as the bound of its size.
  for (Operation *op : group.ops)
    if (op->getNumRegions() != 0 && contains(op, isVectorWork) &&
        !contains(op, llvm::IsaPred<memref::AllocOp, memref::AllocaOp>) &&
        failed(lowerAffine(op, /*keepBounds=*/false)))
      return failure();
  llvm::for_each(group.ops, hoistSizes);
  llvm::for_each(group.ops, rotateCarriedBuffers);
  Obstacle obstacle;
  SmallVector<scf::ForallOp> tiled =
      tileVectors(group.ops.getArrayRef(), aliases, obstacle);
  for (scf::ForallOp variant : tiled)
    kernels.emplace_back(variant, remarks);
  if (!tiled.empty())
    return success();
  if (group.ops.front()->getContext()->getRemarkEngine())
    explainPlainRoute(group, obstacle, remarks);
  FailureOr<scf::ForallOp> kernel =
      mapToThreads(group.ops.getArrayRef(), aliases);
  if (failed(kernel))
    return failure();
  return lowerThreadCode(
      *kernel,
      getAsIndexOpFoldResult(
          kernel->getContext(),
          {getSchedule(*kernel).getWarps() * kWarpSize, 1, 1}),
      remarks);
}

LogicalResult Outliner::lowerThreadCode(Operation *kernel,
                                        ArrayRef<OpFoldResult> block,
                                        ArrayRef<Remark> remarks) {
  receiveOperands(kernel);
  splitCollectives(kernel);
  carryThroughCells(kernel);
  scalarizeVectors(kernel, aliases);
  expandCollectives(kernel, block);
  shiftForDivisions(kernel, /*keepBounds=*/false);
  kernels.emplace_back(kernel, remarks);
  threadKernels.insert(kernel);
  return lowerAffine(kernel, /*keepBounds=*/false);
}

LogicalResult Outliner::takeLaunch(gpu::LaunchOp launch) {
  if (Operation *obstacle = findObstacle(launch))
    return reportObstacle(obstacle, "a gpu.launch");
  launch.walk([&](memref::GetGlobalOp global) { global->moveBefore(launch); });
  Group group;
  group.ops.insert(launch);
  // One that the compiler built says what it is.
  auto note = cast_if_present<StringAttr>(launch->removeAttr(kNoteAttr));
  SmallVector<Remark, 0> remarks = listMembers(group);
  remarks.push_back(
      {fusion_remark::kPlain, launch.getLoc(),
       note ? note.getValue() : "its threads are as the program wrote them"});
  hoistSizes(launch);
  rotateCarriedBuffers(launch);
  mapLaunch(launch);
  gpu::KernelDim3 block = launch.getBlockSizeOperandValues();
  return lowerThreadCode(launch, getAsOpFoldResult({block.x, block.y, block.z}),
                         remarks);
}

static func::FuncOp moveIntoFunction(Operation *kernel,
                                     SmallVectorImpl<Value> &operands) {
  SetVector<Value> captured(llvm::from_range, kernel->getOperands());
  getUsedValuesDefinedAbove(kernel->getRegion(0), captured);
  ImplicitLocOpBuilder b(kernel->getLoc(), kernel->getContext());
  auto function = func::FuncOp::create(b, "", b.getFunctionType({}, {}));
  function.setPrivate();
  function->setAttr(kKernelAttr, b.getUnitAttr());
  Block *body = function.addEntryBlock();
  b.setInsertionPointToEnd(body);
  IRMapping inside;
  for (Value value : captured) {
    Operation *op = value.getDefiningOp();
    if (op && op->hasTrait<OpTrait::ConstantLike>()) {
      b.clone(*op, inside);
      continue;
    }
    operands.push_back(value);
    inside.map(value, body->addArgument(value.getType(), value.getLoc()));
  }
  kernel->moveBefore(func::ReturnOp::create(b));
  kernel->walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      use.set(inside.lookupOrDefault(use.get()));
  });
  function.setType(b.getFunctionType(body->getArgumentTypes(), {}));
  return function;
}

/// Equal kernels share a function, unless they assert: that names a place.
void Outliner::outlineKernels() {
  DenseMap<Type, SmallVector<func::FuncOp>> known;
  unsigned count = 0;
  for (auto &[kernel, remarks] : kernels) {
    ImplicitLocOpBuilder b(kernel->getLoc(), kernel->getNextNode());
    auto caller = kernel->getParentOfType<func::FuncOp>();
    SmallVector<Value> operands;
    func::FuncOp function = moveIntoFunction(kernel, operands);
    if (threadKernels.contains(kernel))
      attachTables(function, operands, symbols);
    SmallVector<func::FuncOp> &alike = known[function.getFunctionType()];
    auto *equal = llvm::find_if(alike, [&](func::FuncOp other) {
      return other.getAllArgAttrs() == function.getAllArgAttrs() &&
             OperationEquivalence::isRegionEquivalentTo(
                 &other.getBody(), &function.getBody(),
                 OperationEquivalence::IgnoreLocations);
    });
    if (equal == alike.end() ||
        contains(function, llvm::IsaPred<cf::AssertOp>)) {
      function.setName(("code_" + Twine(count++)).str());
      symbols.insert(function, Block::iterator(caller));
      if (auto own = dyn_cast<gpu::LaunchOp>(kernel); own && !own.getFunction())
        own.setFunctionAttr(FlatSymbolRefAttr::get(function));
      alike.push_back(function);
    } else {
      function.erase();
      function = *equal;
    }
    func::CallOp::create(b, function, operands);
    remarkOnFusion(fusion_remark::kCall, b.getLoc(), function.getName());
    for (const Remark &remark : remarks)
      remarkOnFusion(remark.name, remark.loc, remark.text);
  }
}

/// A buffer that an scf.while only hands around is the one that it started as.
static void seeThrough(scf::WhileOp loop) {
  for (auto [after, forwarded, result] :
       llvm::zip_equal(loop.getAfterArguments(),
                       loop.getConditionOp().getArgs(), loop.getResults())) {
    auto before = dyn_cast<BlockArgument>(forwarded);
    if (!isBuffer(after) || !before ||
        before.getOwner() != loop.getBeforeBody() ||
        loop.getYieldOp().getOperand(before.getArgNumber()) != after)
      continue;
    for (Value name : {Value(before), Value(after), Value(result)})
      name.replaceAllUsesWith(loop.getInits()[before.getArgNumber()]);
  }
}

/// Leaves scf as the only kind of loop.
static LogicalResult spellOutLoops(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  function.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      seeThrough(loop);
    else if (auto structured = dyn_cast<linalg::LinalgOp>(op);
             structured && structured.hasPureBufferSemantics() &&
             succeeded(linalg::linalgOpToLoops(rewriter, structured)))
      op->erase();
  });
  SmallVector<Operation *> threadCode;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto isOverThreads = [](Operation *own) {
      return isMapped(own) && !isMappedToBlocks(own);
    };
    if (isa<gpu::LaunchOp>(op) ||
        (isMappedToBlocks(op) && contains(op, isOverThreads)))
      threadCode.push_back(op);
    return isMapped(op) ? WalkResult::skip() : WalkResult::advance();
  });
  for (Operation *kernel : threadCode) {
    shiftForDivisions(
        kernel, /*keepBounds=*/contains(
            kernel, llvm::IsaPred<memref::AllocOp, memref::AllocaOp>));
    addUncheckedVariant(kernel);
  }
  return lowerAffine(function, /*keepBounds=*/true);
}

static bool mayBeDeviceCode(Operation *op) {
  return isa<LoopLikeOpInterface, linalg::LinalgOp, affine::AffineIfOp,
             gpu::LaunchOp>(op) ||
         isVectorWork(op) || isAtomic(op) || isa<memref::StoreOp>(op);
}

namespace {
struct OutlineDeviceCodePass
    : raddle::impl::OutlineDeviceCodeBase<OutlineDeviceCodePass> {
  void runOnOperation() override {
    SmallVector<func::FuncOp> functions;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!isKernel(function) && contains(function, mayBeDeviceCode))
        functions.push_back(function);
    if (functions.empty())
      return markAllAnalysesPreserved();

    Outliner outliner(getOperation());
    for (func::FuncOp function : functions) {
      if (failed(spellOutLoops(function)))
        return signalPassFailure();
      outliner.parallelizeScatters(function);
      for (Block &block : function.getBody())
        if (failed(outliner.search(block)))
          return signalPassFailure();
      DenseMap<Value, bool> isOnHost;
      for (Block &block : function.getBody())
        if (failed(outliner.searchStores(block, isOnHost)))
          return signalPassFailure();
    }
    outliner.outlineKernels();
  }
};
} // namespace
