// An optimiser's step updates hundreds of buffers, and a decoding step two for
// each layer. Most are too small to be worth a launch. So updates that do not
// wait for each other share one, in which each has its own range of blocks.
//
// An update is put off until another op needs it. It then has a level, which is
// one more than that of any update that it waits for, and the updates of one
// level run together.

#include "KernelWrites.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/Remarks.h"
#include "raddle/Core/Sparse/Code.h"
#include "raddle/Stages/Planned/Passes.h"

#include <map>

namespace mlir::raddle {
#define GEN_PASS_DEF_MERGELAUNCHES
#include "raddle/Stages/Planned/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// Of the 512 words that a kernel's parameters hold.
constexpr size_t kMaxOperands = 384;
/// This bounds a kernel's code, and with `kMaxBlocks` its grid.
constexpr size_t kMaxUpdates = 64;
constexpr int64_t kMaxBlocks = int64_t{1} << 24;
/// A larger update is not put off past another launch, since it would keep
/// large temporaries alive.
constexpr int64_t kSmallGrid = 64;

namespace {
struct Update {
  func::CallOp call;
  scf::ForallOp blocks;

  int64_t countBlocks() { return blocks.getStaticUpperBound().front(); }
};

/// The levels from which a buffer may be read again, and written again.
struct Turns {
  unsigned read = 0, write = 0;
};

class Merger {
public:
  explicit Merger(ModuleOp module) : aliases(module), symbols(module) {}
  void run(Block &block);
  void eraseReplaced(ModuleOp module);

private:
  std::optional<SmallVector<BufferAccess>> getAccesses(Operation *op);
  std::optional<Update> match(Operation *op, ArrayRef<BufferAccess> accesses);
  unsigned findLevel(ArrayRef<BufferAccess> accesses) const;
  func::FuncOp buildKernel(MutableArrayRef<Update> updates,
                           ArrayRef<Value> operands);
  void launch(MutableArrayRef<Update> updates, Operation *before);
  void flush(Operation *before);

  BufferAliases aliases;
  SymbolTable symbols;
  KernelWrites writes{aliases, symbols};
  SmallVector<SmallVector<Update>> levels;
  DenseMap<Value, Turns> turns;
  bool hasLargeUpdate = false;
  /// By each update's kernel, and the numbers of its operands.
  std::map<std::vector<uintptr_t>, func::FuncOp> kernels;
  SetVector<Operation *> replaced;
};
} // namespace

/// Each names its group, or null for a global. Fails for what may be anywhere.
std::optional<SmallVector<BufferAccess>> Merger::getAccesses(Operation *op) {
  SmallVector<BufferAccess> accesses = aliases.getAccesses(op);
  for (BufferAccess &access : accesses) {
    if (!access.buffer)
      return std::nullopt;
    if (isa<func::CallOp>(access.op))
      access.writes =
          llvm::any_of(access.op->getOpOperands(), [&](OpOperand &use) {
            return use.get() == access.buffer && writes.mayWrite(use);
          });
    Value root = getRootBuffer(access.buffer);
    access.buffer = aliases.getGroup(root);
    if (!access.buffer && !root.getDefiningOp<memref::GetGlobalOp>())
      return std::nullopt;
  }
  return accesses;
}

/// A call of one static grid of maps or scalar code, which writes memory that
/// the function's caller sees.
std::optional<Update> Merger::match(Operation *op,
                                    ArrayRef<BufferAccess> accesses) {
  auto call = dyn_cast<func::CallOp>(op);
  if (!call || op->getNumResults() != 0 ||
      llvm::none_of(accesses, [](const BufferAccess &access) {
        return access.writes &&
               (!access.buffer || isa<BlockArgument>(access.buffer));
      }))
    return std::nullopt;
  auto kernel = symbols.lookup<func::FuncOp>(call.getCallee());
  auto blocks = dyn_cast_if_present<scf::ForallOp>(
      kernel.front().getTerminator()->getPrevNode());
  ScheduleAttr schedule = blocks ? getSchedule(blocks) : nullptr;
  auto isHostArithmetic = [&](Operation &own) {
    return &own == blocks || isMemoryEffectFree(&own);
  };
  // These would take the numbers or the memory of the whole launch for theirs.
  auto isApart = [](Operation *own) {
    return WalkResult(failure(
        isa<gpu::BlockIdOp, gpu::GridDimOp, memref::AllocOp, memref::AllocaOp>(
            own)));
  };
  if (!schedule ||
      !llvm::is_contained({Route::Map, Route::Plain}, schedule.getRoute()) ||
      !blocks.getDynamicUpperBound().empty() || kernel.getAllArgAttrs() ||
      blocks.getStaticUpperBound().front() > kMaxBlocks ||
      !llvm::all_of(kernel.front(), isHostArithmetic) ||
      blocks->walk(isApart).wasInterrupted())
    return std::nullopt;
  return Update{call, blocks};
}

unsigned Merger::findLevel(ArrayRef<BufferAccess> accesses) const {
  unsigned level = 0;
  for (const BufferAccess &access : accesses) {
    Turns own = turns.lookup(access.buffer);
    level = std::max(level, access.writes ? own.write : own.read);
  }
  return level;
}

/// Whether two can be blocks of one launch.
static bool areAlike(scf::ForallOp lhs, scf::ForallOp rhs) {
  auto describe = [](scf::ForallOp blocks) {
    ScheduleAttr schedule = getSchedule(blocks);
    NamedAttrList others(blocks->getDiscardableAttrDictionary());
    others.erase(kScheduleAttr);
    // Every tile of a map that matters has an anchor of its own.
    others.erase(kCoalescedAttr);
    return std::tuple(schedule.getRoute(), schedule.getWarps(),
                      schedule.getIndexBits(), schedule.getEarly(),
                      others.getDictionary(blocks.getContext()));
  };
  return describe(lhs) == describe(rhs);
}

func::FuncOp Merger::buildKernel(MutableArrayRef<Update> updates,
                                 ArrayRef<Value> operands) {
  Operation *first = updates.front().call;
  auto kernel = func::FuncOp::create(
      first->getLoc(), "updates_" + std::to_string(kernels.size() - 1),
      FunctionType::get(first->getContext(), ValueRange(operands).getTypes(),
                        {}));
  kernel.setPrivate();
  kernel->setAttr(kKernelAttr, UnitAttr::get(first->getContext()));
  symbols.insert(kernel,
                 Block::iterator(first->getParentOfType<func::FuncOp>()));
  IRMapping arguments;
  arguments.map(operands, kernel.addEntryBlock()->getArguments());
  Code b(ImplicitLocOpBuilder::atBlockEnd(first->getLoc(), &kernel.front())
             .create<func::ReturnOp>());

  SmallVector<IRMapping> mappings(updates.size());
  SmallVector<int64_t> starts = {0};
  for (auto [update, mapping] : llvm::zip_equal(updates, mappings)) {
    auto own = update.blocks->getParentOfType<func::FuncOp>();
    for (auto [argument, operand] :
         llvm::zip_equal(own.getArguments(), update.call.getOperands()))
      mapping.map(argument, arguments.lookup(operand));
    for (Operation &op :
         llvm::make_range(own.front().begin(), update.blocks->getIterator()))
      b.clone(op, mapping);
    starts.push_back(starts.back() + update.countBlocks());
    replaced.insert(own);
  }

  scf::ForallOp model = updates.front().blocks;
  auto all = scf::ForallOp::create(
      b, ArrayRef<OpFoldResult>(b.getIndexAttr(starts.back())), ValueRange(),
      model.getMapping());
  all->setDiscardableAttrs(model->getDiscardableAttrDictionary());
  b.setInsertionPointToStart(all.getBody());
  Num block = b.of(all.getInductionVar(0));
  // A block finds its update by bisection.
  std::function<void(size_t, size_t)> emit = [&](size_t low, size_t high) {
    if (size_t middle = (low + high) / 2; middle != low)
      return b.when(
          block < starts[middle], [&] { emit(low, middle); },
          [&] { emit(middle, high); });
    scf::ForallOp own = updates[low].blocks;
    // The bounds tell later steps which masks are needless.
    Num number = updates[low].countBlocks() == 1
                     ? b.index(0)
                     : least(greatest(block - starts[low], 0),
                             updates[low].countBlocks() - 1);
    mappings[low].map(own.getInductionVar(0), number.value);
    for (Operation &op : own.getBody()->without_terminator())
      b.clone(op, mappings[low]);
  };
  emit(0, updates.size());
  return kernel;
}

void Merger::launch(MutableArrayRef<Update> updates, Operation *before) {
  if (updates.size() == 1)
    return updates.front().call->moveBefore(before);
  llvm::MapVector<Value, uintptr_t> numbers;
  std::vector<uintptr_t> key;
  for (Update &update : updates) {
    key.push_back(reinterpret_cast<uintptr_t>(update.blocks.getOperation()));
    for (Value operand : update.call.getOperands())
      key.push_back(numbers.try_emplace(operand, numbers.size()).first->second);
  }
  auto operands = llvm::to_vector_of<Value>(numbers.keys());
  func::FuncOp &kernel = kernels[key];
  if (!kernel)
    kernel = buildKernel(updates, operands);
  ImplicitLocOpBuilder b(updates.front().call.getLoc(), before);
  func::CallOp::create(b, kernel, operands);
  remarkOnFusion(fusion_remark::kCall, b.getLoc(), kernel.getName());
  for (Update &update : updates) {
    remarkOnFusion(fusion_remark::kMerged, update.call.getLoc(),
                   update.call.getCallee());
    update.call.erase();
  }
}

void Merger::flush(Operation *before) {
  for (SmallVector<Update> &waiting : levels)
    while (!waiting.empty()) {
      SmallVector<Update> taken, rest;
      size_t operands = 0;
      for (Update update : waiting) {
        size_t more = update.call.getNumOperands();
        bool fits =
            taken.empty() ||
            (taken.size() < kMaxUpdates && operands + more <= kMaxOperands &&
             areAlike(taken.front().blocks, update.blocks));
        operands += fits ? more : 0;
        (fits ? taken : rest).push_back(update);
      }
      launch(taken, before);
      waiting = std::move(rest);
    }
  levels.clear();
  turns.clear();
  hasLargeUpdate = false;
}

void Merger::run(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    std::optional<SmallVector<BufferAccess>> accesses;
    if (op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>())
      accesses = getAccesses(op);
    std::optional<Update> update =
        accesses ? match(op, *accesses) : std::nullopt;
    if (!update) {
      // Output and failed checks keep their place among the updates.
      bool isSilent = isMemoryEffectFree(op) || isa<memref::AllocOp>(op) ||
                      (isa<func::CallOp>(op) && !hasLargeUpdate);
      if (!accesses || !isSilent || findLevel(*accesses) != 0)
        flush(op);
      continue;
    }
    unsigned level = findLevel(*accesses);
    for (const BufferAccess &access : *accesses) {
      Turns &own = turns[access.buffer];
      own.write = std::max(own.write, level + 1);
      own.read = access.writes ? level + 1 : own.read;
    }
    levels.resize(std::max<size_t>(levels.size(), level + 1));
    levels[level].push_back(*update);
    hasLargeUpdate |= update->countBlocks() > kSmallGrid;
  }
}

void Merger::eraseReplaced(ModuleOp module) {
  DenseSet<Operation *> called;
  module.walk([&](func::CallOp call) {
    called.insert(symbols.lookup(call.getCallee()));
  });
  for (Operation *kernel : replaced)
    if (!called.contains(kernel))
      symbols.erase(kernel);
}

namespace {
struct MergeLaunches : raddle::impl::MergeLaunchesBase<MergeLaunches> {
  void runOnOperation() override {
    SetVector<Block *> blocks;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!isKernel(function))
        function.walk([&](func::CallOp call) {
          if (!isInDeviceCode(call))
            blocks.insert(call->getBlock());
        });
    Merger merger(getOperation());
    for (Block *block : blocks)
      merger.run(*block);
    merger.eraseReplaced(getOperation());
  }
};
} // namespace
