// Moves each planned kernel into a function, and calls that in its place.

#include "Operands.h"
#include "Updates.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/DialectConversion.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "raddle/Core/Dialect/Remarks.h"
#include "raddle/Core/Formula/Attention.h"
#include "raddle/Core/Index/PolyEmitter.h"
#include "raddle/Stages/Fused/Passes.h"
#include "raddle/Stages/Fused/Plan.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_FORMKERNELS
#include "raddle/Stages/Fused/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

static StringRef getBaseName(const KernelPlan &kernel) {
  if (kernel.isAttention)
    return "attention";
  Operation *root = kernel.members.front();
  auto generic = dyn_cast<linalg::GenericOp>(root);
  if (!generic)
    return root->getName().stripDialect();
  if (kernel.isPlain)
    return "plain";
  LoopNest::Kind kind = LoopNest::classify(generic).kind;
  if (kind == LoopNest::Elementwise)
    return "map";
  return kind == LoopNest::Reduction ? "reduce" : "contract";
}

static void explain(func::CallOp call, const KernelPlan &kernel,
                    ArrayRef<Operation *> ops) {
  using namespace fusion_remark;
  remarkOnFusion(kCall, call.getLoc(), call.getCallee());
  for (Operation *op : ops)
    if (!isCopiedIntoKernels(op))
      remarkOnFusion(kFused, op->getLoc(), op->getName().getStringRef());
  for (auto [loc, why] : kernel.stops)
    remarkOnFusion(kStopped, loc, why);
  if (auto root = dyn_cast<linalg::GenericOp>(kernel.members.front());
      root && kernel.isPlain) {
    StringRef why = LoopNest::classify(root).obstacle;
    remarkOnFusion(kPlain, root.getLoc(),
                   why.empty() ? "--plain or its schedule asks for it" : why);
  }
}

namespace {
/// The module's kernel functions, one for each distinct kernel.
class KernelTable {
public:
  explicit KernelTable(ModuleOp module) : symbols(module) {}

  /// Takes a function that is in no module, and gives it or its equal.
  func::FuncOp intern(func::FuncOp kernel, StringRef baseName,
                      Operation *caller) {
    llvm::hash_code hash = hash_value(kernel.getFunctionType());
    // A failed assertion names its own place, so equal ones stay apart.
    bool asserts = false;
    kernel.getBody().walk([&](Operation *op) {
      hash = llvm::hash_combine(hash, op->getName(), op->hashProperties(),
                                llvm::hash_combine_range(op->getResultTypes()));
      asserts |= isa<cf::AssertOp>(op) || !getChecks(op).empty();
    });
    SmallVector<func::FuncOp> &candidates = byHash[hash];
    for (func::FuncOp known : candidates) {
      if (!asserts && getSchedule(known) == getSchedule(kernel) &&
          known->getAttr(kExcessAttr) == kernel->getAttr(kExcessAttr) &&
          OperationEquivalence::isRegionEquivalentTo(
              &known.getBody(), &kernel.getBody(),
              OperationEquivalence::IgnoreLocations)) {
        kernel.erase();
        return known;
      }
    }
    candidates.push_back(kernel);
    kernel.setName((baseName + "_" + Twine(count++)).str());
    symbols.insert(kernel, Block::iterator(caller));
    return kernel;
  }

private:
  SymbolTable symbols;
  std::map<size_t, SmallVector<func::FuncOp>> byHash;
  unsigned count = 0;
};

class BlockFuser {
public:
  BlockFuser(Block &block, KernelTable &table, const Chip &chip,
             bool plainRoute, bool findsAttention = true)
      : block(block), table(table), chip(chip),
        plan(FusionPlan::decide(block, sizes, space, chip, plainRoute,
                                findsAttention)) {}

  void run() {
    for (Operation &op : block)
      order.try_emplace(&op, order.size());
    moved = plan.inlined;
    for (const KernelPlan &kernel : plan.kernels)
      moved.insert_range(kernel.members);
    findLastReaders();
    for (const KernelPlan &kernel : plan.kernels)
      outline(kernel);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
      if (moved.contains(&op) || (isCopiedIntoKernels(&op) && op.use_empty()))
        op.erase();
  }

private:
  /// Appends `op` after its inlined producers.
  void collect(Operation *op, SetVector<Operation *> &ops,
               SetVector<Value> &inputs) {
    if (ops.contains(op))
      return;
    for (Value value : getUsedValues(op)) {
      Operation *producer = value.getDefiningOp();
      if (producer &&
          (isCopiedIntoKernels(producer) || plan.inlined.contains(producer)))
        collect(producer, ops, inputs);
      else if (!ops.contains(producer))
        inputs.insert(value);
    }
    ops.insert(op);
  }

  Value createDestination(ImplicitLocOpBuilder &b, Value result) {
    PolyEmitter emitter(b, space, b.getIndexType(),
                        [&](AtomId leaf) { return sizes.emitLeaf(b, leaf); });
    auto type = cast<RankedTensorType>(result.getType());
    SmallVector<Value> dynamicSizes;
    for (auto [dim, size] : llvm::enumerate(sizes.getOwnShape(result)))
      if (type.isDynamicDim(dim))
        dynamicSizes.push_back(emitter.emit(size));
    return tensor::EmptyOp::create(b, type, dynamicSizes);
  }

  /// In leaves that exist wherever the op's operands do.
  Poly getOwnTripCount(linalg::GenericOp op, unsigned loop) {
    if (int64_t count = getStaticTripCounts(op)[loop];
        ShapedType::isStatic(count))
      return count;
    for (OpOperand &operand : op->getOpOperands())
      if (std::optional<unsigned> dim = findDim(op, operand, loop))
        return sizes.getOwnShape(operand.get())[*dim];
    llvm_unreachable("linalg's verifier demands a size for each loop");
  }

  scf::IfOp branchOnHeads(ImplicitLocOpBuilder &host, ArrayRef<Operation *> ops,
                          ValueRange outputs);
  void findLastReaders();
  bool isReadAfter(Value old, Operation *op);
  void updateInPlace(const KernelPlan &kernel, func::FuncOp function,
                     ValueRange outputs, SmallVectorImpl<Value> &operands);
  void outline(const KernelPlan &kernel);

  Block &block;
  KernelTable &table;
  const Chip &chip;
  IndexSpace space;
  Sizes sizes{space};
  FusionPlan plan;
  /// The block forgets its own with each call that it gains.
  DenseMap<Operation *, size_t> order;
  /// The ops that become parts of kernels.
  DenseSet<Operation *> moved;
  /// Of the buffers' contents that only kernels read, or else by the element.
  DenseMap<Value, const KernelPlan *> lastReaders;
};
} // namespace

/// Attention whose dynamic heads turn out too long for a tile runs as separate
/// kernels. Leaves `host` on the other side. Null if the heads are static.
scf::IfOp BlockFuser::branchOnHeads(ImplicitLocOpBuilder &host,
                                    ArrayRef<Operation *> ops,
                                    ValueRange outputs) {
  Bounds fit;
  for (Operation *op : ops) {
    auto product = dyn_cast<linalg::GenericOp>(op);
    LoopNest nest = product ? LoopNest::classify(product) : LoopNest();
    if (nest.kind != LoopNest::Contraction)
      continue;
    Poly head = 1;
    for (unsigned loop : nest.loops[plan.inlined.contains(op) ? K : Column])
      head = head * getOwnTripCount(product, loop);
    fit.requireWithin(head, 1, kMaxHead + 1, space);
  }
  if (fit.isAlways())
    return nullptr;
  PolyEmitter emitter(host, space, host.getIndexType(),
                      [&](AtomId leaf) { return sizes.emitLeaf(host, leaf); });
  auto branch = scf::IfOp::create(host, outputs.getTypes(), emitter.emit(fit),
                                  /*withElseRegion=*/true);
  host.setInsertionPointToStart(branch.elseBlock());
  IRMapping mapping;
  for (Operation *op : ops) {
    Operation *copy = host.clone(*op, mapping);
    for (StringRef mark : {kOneRowAttr, kTransposedAttr, kScheduleAttr})
      copy->removeAttr(mark);
  }
  scf::YieldOp::create(host, llvm::map_to_vector(outputs, [&](Value output) {
                         return mapping.lookup(output);
                       }));
  BlockFuser(*branch.elseBlock(), table, chip, /*plainRoute=*/false,
             /*findsAttention=*/false)
      .run();
  host.setInsertionPointToStart(branch.thenBlock());
  return branch;
}

void BlockFuser::findLastReaders() {
  for (auto old : block.getOps<bufferization::ToTensorOp>())
    if (llvm::all_of(old->getUsers(), [&](Operation *user) {
          return isa<tensor::DimOp, tensor::ExtractOp>(user) ||
                 moved.contains(block.findAncestorOpInBlock(*user));
        }))
      lastReaders[old.getResult()] = nullptr;
  if (lastReaders.empty())
    return;
  for (const KernelPlan &kernel : plan.kernels) {
    SetVector<Operation *> ops;
    SetVector<Value> inputs;
    for (Operation *member : kernel.members)
      collect(member, ops, inputs);
    for (Value input : inputs)
      if (lastReaders.contains(input))
        lastReaders[input] = &kernel;
  }
}

/// Whether code other than kernels reads `old` after `op`.
bool BlockFuser::isReadAfter(Value old, Operation *op) {
  return llvm::any_of(old.getUsers(), [&](Operation *user) {
    Operation *top = block.findAncestorOpInBlock(*user);
    return isa<tensor::ExtractOp>(user) && !moved.contains(top) &&
           order.lookup(top) > order.lookup(op);
  });
}

/// A result that is copied over what it was made from is computed right there.
void BlockFuser::updateInPlace(const KernelPlan &kernel, func::FuncOp function,
                               ValueRange outputs,
                               SmallVectorImpl<Value> &operands) {
  size_t firstDest = operands.size() - outputs.size();
  DenseMap<unsigned, unsigned> inputOfResult;
  for (auto [result, output] : llvm::enumerate(outputs)) {
    bufferization::ToTensorOp read = findOverwritten(output);
    Value old = read ? read.getResult() : Value();
    size_t input = llvm::find(operands, old) - operands.begin();
    if (input < firstDest && lastReaders.lookup(old) == &kernel &&
        !isReadAfter(old, output.getDefiningOp()) &&
        !plan.updates.contains(output.getDefiningOp()) &&
        lastReaders.erase(old))
      inputOfResult[result] = input;
  }
  if (inputOfResult.empty() || kernel.isPlain)
    return;
  BitVector taken = shareDestinations(function, inputOfResult);
  for (auto [result, input] : inputOfResult)
    if (taken[input]) {
      operands[firstDest + result] = operands[input];
      operands[input].getDefiningOp<bufferization::ToTensorOp>().setWritable(
          true);
    }
  for (size_t input = firstDest; input-- > 0;)
    if (taken[input])
      operands.erase(operands.begin() + input);
}

void BlockFuser::outline(const KernelPlan &kernel) {
  SetVector<Operation *> ops;
  SetVector<Value> inputs;
  SmallVector<Operation *> members = kernel.members;
  llvm::sort(members,
             [&](Operation *x, Operation *y) { return order[x] < order[y]; });
  ImplicitLocOpBuilder host(kernel.members.front()->getLoc(), members.back());
  llvm::erase_if(members,
                 [&](Operation *op) { return plan.dropped.contains(op); });
  for (Operation *member : members)
    collect(member, ops, inputs);

  auto isOutside = [&](OpOperand &use) {
    Operation *user = block.findAncestorOpInBlock(*use.getOwner());
    return !kernel.ownSteps.contains(user) &&
           (!llvm::is_contained(members, user) || plan.inlined.contains(user));
  };
  // A result that nothing uses is there for its assertions.
  SmallVector<Value> outputs;
  for (Operation *member : members)
    for (Value result : member->getResults())
      if (!plan.inlined.contains(member) &&
          (kernel.isPlain || member->use_empty() ||
           llvm::any_of(result.getUses(), isOutside)))
        outputs.push_back(result);

  auto getUpdated = [&](Value output) {
    Operation *op = output.getDefiningOp();
    return plan.updates.contains(op) ? op->getOperand(1) : Value();
  };
  scf::IfOp branch = kernel.isAttention
                         ? branchOnHeads(host, ops.getArrayRef(), outputs)
                         : nullptr;
  SmallVector<Value> dests;
  for (Value output : outputs) {
    Value updated = getUpdated(output);
    inputs.remove(updated);
    dests.push_back(updated ? updated : createDestination(host, output));
  }
  SmallVector<Value> operands(inputs.begin(), inputs.end());
  operands.append(dests);

  auto function = func::FuncOp::create(
      host.getLoc(), "",
      host.getFunctionType(ValueRange(operands).getTypes(),
                           ValueRange(outputs).getTypes()));
  function.setPrivate();
  function->setAttr(kKernelAttr, host.getUnitAttr());
  if (kernel.excess != 0)
    function->setAttr(kExcessAttr, host.getI64IntegerAttr(kernel.excess));
  if (kernel.isPlain)
    function->setAttr(kScheduleAttr, ScheduleAttr::getPlain(host.getContext()));
  for (Operation *op : llvm::reverse(ops))
    if (getSchedule(op) && !getSchedule(function) && !isOnPlainRoute(op))
      function->setAttr(kScheduleAttr, getSchedule(op));
  auto b =
      ImplicitLocOpBuilder::atBlockEnd(host.getLoc(), function.addEntryBlock());
  IRMapping mapping;
  mapping.map(operands, function.getArguments());
  for (Operation *op : ops)
    b.clone(*op, mapping)->removeAttr(kScheduleAttr);
  SmallVector<Value> results;
  for (auto [output, dest] : llvm::zip_equal(
           outputs, function.getArguments().drop_front(inputs.size())))
    results.push_back(bufferization::MaterializeInDestinationOp::create(
                          b, mapping.lookup(output), dest)
                          .getResult());
  func::ReturnOp::create(b, results);
  updateInPlace(kernel, function, outputs, operands);

  function =
      table.intern(function, getBaseName(kernel),
                   kernel.members.front()->getParentOfType<func::FuncOp>());
  auto call = func::CallOp::create(host, function, operands);
  explain(call, kernel, ops.getArrayRef());
  if (branch)
    scf::YieldOp::create(host, call.getResults());
  for (auto [output, result] : llvm::zip_equal(
           outputs, (branch ? branch.getOperation() : call.getOperation())
                        ->getResults()))
    output.replaceUsesWithIf(result, isOutside);
}

/// Bodies are evaluated op by op, so their affine ops become arithmetic.
static LogicalResult expandAffineInBodies(Operation *root) {
  SmallVector<Operation *> affineOps;
  root->walk([&](Operation *op) {
    if (isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
            op) &&
        (op->getParentOfType<linalg::GenericOp>() ||
         op->getParentOfType<tensor::PadOp>()))
      affineOps.push_back(op);
  });
  if (affineOps.empty())
    return success();
  ConversionTarget target(*root->getContext());
  target.addLegalDialect<arith::ArithDialect>();
  RewritePatternSet patterns(root->getContext());
  populateAffineToStdConversionPatterns(patterns);
  return applyFullConversion(affineOps, target, std::move(patterns));
}

/// Host blocks, inner ones first.
static void collectHostBlocks(Operation *op, SmallVectorImpl<Block *> &blocks) {
  if (staysAsWritten(op))
    return;
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      for (Operation &inner : block)
        collectHostBlocks(&inner, blocks);
      if (llvm::any_of(llvm::make_pointer_range(block), isDeviceOp))
        blocks.push_back(&block);
    }
  }
}

namespace {
struct FormKernelsPass : raddle::impl::FormKernelsBase<FormKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Chip &chip = getChip(getOperation());
    if (failed(expandAffineInBodies(module)))
      return signalPassFailure();
    SmallVector<Block *> blocks;
    for (auto function : module.getOps<func::FuncOp>())
      collectHostBlocks(function, blocks);
    KernelTable table(module);
    for (Block *block : llvm::reverse(blocks))
      arrangeUpdates(*block);
    for (Block *block : blocks)
      BlockFuser(*block, table, chip, plainRoute).run();
  }
};
} // namespace
