// A gpu.launch on the CPU. Blocks run one after another. A block's threads take
// turns from one barrier or exchange of values to the next, and what a thread
// keeps across one lies in an array with a place for each thread.

#include "Rewrites.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"
#include "raddle/Core/Builder/BufferTypes.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Stages/Input/Passes.h"

using namespace mlir;
using namespace mlir::raddle;

/// On an allocation that a block's threads share, since spaces are forgotten.
constexpr StringLiteral kSharedAttr = "raddle.shared";

static bool exchangesValues(Operation *op) {
  return isa<gpu::AllReduceOp, gpu::RotateOp, gpu::ShuffleOp,
             gpu::SubgroupBroadcastOp, gpu::SubgroupReduceOp>(op);
}

static bool isShared(Operation *op) {
  return op->hasAttr(kSharedAttr) || isa<gpu::DynamicSharedMemoryOp>(op);
}

static bool endsTurn(Operation *root) {
  auto find = [](Operation *op) {
    auto loop = dyn_cast<scf::ForallOp>(op);
    return WalkResult(failure(isa<gpu::BarrierOp>(op) || exchangesValues(op) ||
                              (loop && loop.getMapping())));
  };
  return root->walk(find).wasInterrupted();
}

namespace {
/// `active` is an array of the threads that are at a place of the program.
class Serializer {
public:
  explicit Serializer(gpu::LaunchOp launch)
      : launch(launch), b(launch.getLoc(), launch) {}
  LogicalResult run();

private:
  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }
  Value compare(arith::CmpIPredicate predicate, Value lhs, Value rhs) {
    return arith::CmpIOp::create(b, predicate, lhs, rhs);
  }
  Value makeArray(Type type);
  Value getArray(Value value);
  Value get(Value value, Value thread);
  void set(Value value, Value thread, Value contents) {
    memref::StoreOp::create(b, contents, getArray(value), thread);
  }
  void forEach(Value active, function_ref<void(Value)> body);
  Value narrow(Value active, function_ref<Value(Value)> holds, Value into = {});
  void assign(ValueRange targets, ValueRange sources, Value active);
  void repeat(function_ref<Value()> advance, function_ref<void()> body);
  void takeTurns(ArrayRef<Operation *> ops, Value active);
  void shuffle(Operation *op, Value thread);
  void reduce(Operation *op, Value thread, Value active);
  void emitLoop(scf::ForOp loop, Value active);
  LogicalResult emit(Operation *op, Value active);
  LogicalResult emit(Block &block, Value active);

  gpu::LaunchOp launch;
  ImplicitLocOpBuilder b;
  Value threads;
  scf::ForOp blocks;
  /// The values that are the same for a whole block.
  IRMapping uniform;
  DenseMap<Value, Value> arrays;
  SmallVector<Value> allocations;
  bool hasFailed = false;
};
} // namespace

Value Serializer::makeArray(Type type) {
  ImplicitLocOpBuilder outside(b.getLoc(), blocks);
  return allocations.emplace_back(memref::AllocOp::create(
      outside, MemRefType::get(ShapedType::kDynamic, type), threads));
}

Value Serializer::getArray(Value value) {
  Value &array = arrays[value];
  return array ? array : array = makeArray(value.getType());
}

Value Serializer::get(Value value, Value thread) {
  if (uniform.contains(value) ||
      !launch.getBody().isAncestor(value.getParentRegion()))
    return uniform.lookupOrDefault(value);
  if (matchPattern(value, m_Constant()))
    return b.clone(*value.getDefiningOp())->getResult(0);
  return memref::LoadOp::create(b, getArray(value), thread);
}

/// With no `active`, for all threads.
void Serializer::forEach(Value active, function_ref<void(Value)> body) {
  Value zero = index(0);
  auto loop = scf::ForOp::create(b, zero, threads, index(1));
  b.setInsertionPointToStart(loop.getBody());
  if (active)
    b.setInsertionPointToStart(
        scf::IfOp::create(
            b, memref::LoadOp::create(b, active, loop.getInductionVar()),
            /*withElseRegion=*/false)
            .thenBlock());
  body(loop.getInductionVar());
  b.setInsertionPointAfter(loop);
}

Value Serializer::narrow(Value active, function_ref<Value(Value)> holds,
                         Value into) {
  if (!into) {
    into = makeArray(b.getI1Type());
    forEach({}, [&](Value thread) {
      memref::StoreOp::create(b, arith::ConstantIntOp::create(b, 0, 1), into,
                              thread);
    });
  }
  forEach(active, [&](Value thread) {
    memref::StoreOp::create(b, holds(thread), into, thread);
  });
  return into;
}

void Serializer::assign(ValueRange targets, ValueRange sources, Value active) {
  forEach(active, [&](Value thread) {
    SmallVector<Value> values = llvm::map_to_vector(
        sources, [&](Value source) { return get(source, thread); });
    for (auto [target, value] : llvm::zip_equal(targets, values))
      set(target, thread, value);
  });
}

/// Runs `body` for as long as `advance` leaves a thread active.
void Serializer::repeat(function_ref<Value()> advance,
                        function_ref<void()> body) {
  Value hasAny = memref::AllocOp::create(b, MemRefType::get({}, b.getI1Type()));
  auto loop =
      scf::WhileOp::create(b, TypeRange(), ValueRange(), nullptr, nullptr);
  b.setInsertionPointToStart(loop.getBeforeBody());
  Value active = advance();
  memref::StoreOp::create(b, arith::ConstantIntOp::create(b, 0, 1), hasAny);
  forEach(active, [&](Value) {
    memref::StoreOp::create(b, arith::ConstantIntOp::create(b, 1, 1), hasAny);
  });
  scf::ConditionOp::create(b, memref::LoadOp::create(b, hasAny), ValueRange());
  b.setInsertionPointToStart(loop.getAfterBody());
  body();
  scf::YieldOp::create(b);
  b.setInsertionPointAfter(loop);
  memref::DeallocOp::create(b, hasAny);
}

void Serializer::takeTurns(ArrayRef<Operation *> ops, Value active) {
  if (ops.empty())
    return;
  DenseSet<Operation *> inTurn(llvm::from_range, ops);
  Block *block = ops.front()->getBlock();
  auto isInTurn = [&](Operation *op) {
    return op && inTurn.contains(block->findAncestorOpInBlock(*op));
  };
  forEach(active, [&](Value thread) {
    IRMapping own;
    for (Operation *op : ops) {
      op->walk([&](Operation *user) {
        for (Value operand : user->getOperands())
          if (!own.contains(operand) &&
              !op->isAncestor(operand.getParentRegion()->getParentOp()))
            own.map(operand, get(operand, thread));
      });
      b.clone(*op, own);
      for (Value result : op->getResults())
        if (!llvm::all_of(result.getUsers(), isInTurn) &&
            !matchPattern(result, m_Constant()))
          set(result, thread, own.lookup(result));
    }
  });
}

void Serializer::shuffle(Operation *op, Value thread) {
  auto toIndex = [&](Value number) -> Value {
    return arith::IndexCastOp::create(b, b.getIndexType(), get(number, thread));
  };
  Value lane = arith::RemUIOp::create(b, thread, index(kWarpSize));
  Value width, source;
  if (auto rotation = dyn_cast<gpu::RotateOp>(op)) {
    width = index(rotation.getWidth());
    source = arith::RemUIOp::create(
        b, arith::AddIOp::create(b, lane, index(rotation.getOffset())), width);
  } else if (auto own = dyn_cast<gpu::ShuffleOp>(op)) {
    width = toIndex(own.getWidth());
    source = toIndex(own.getOffset());
    if (own.getMode() == gpu::ShuffleMode::XOR)
      source = arith::XOrIOp::create(b, lane, source);
    else if (own.getMode() == gpu::ShuffleMode::UP)
      source = arith::SubIOp::create(b, lane, source);
    else if (own.getMode() == gpu::ShuffleMode::DOWN)
      source = arith::AddIOp::create(b, lane, source);
  } else {
    width = index(kWarpSize);
    source = toIndex(cast<gpu::SubgroupBroadcastOp>(op).getLane());
  }
  Value isValid = compare(arith::CmpIPredicate::ult,
                          isa<gpu::RotateOp>(op) ? lane : source, width);
  source =
      arith::AddIOp::create(b, arith::SubIOp::create(b, thread, lane), source);
  Value exists = arith::AndIOp::create(
      b, isValid, compare(arith::CmpIPredicate::ult, source, threads));
  set(op->getResult(0), thread,
      get(op->getOperand(0),
          arith::SelectOp::create(b, exists, source, thread)));
  if (op->getNumResults() == 2)
    set(op->getResult(1), thread, isValid);
}

/// Folds the values of the active threads of this one's group, in their order.
void Serializer::reduce(Operation *op, Value thread, Value active) {
  auto block = dyn_cast<gpu::AllReduceOp>(op);
  auto subgroup = dyn_cast<gpu::SubgroupReduceOp>(op);
  auto both = [&](Value lhs, Value rhs) {
    if (!block && !subgroup)
      return lhs;
    if (std::optional<gpu::AllReduceOperation> kind =
            block ? block.getOp() : subgroup.getOp())
      return vector::makeArithReduction(
          b, b.getLoc(), gpu::convertReductionKind(*kind), lhs, rhs);
    Block &body = block.getBody().front();
    IRMapping mapping = uniform;
    mapping.map(body.getArguments(), ValueRange{lhs, rhs});
    for (Operation &inner : body.without_terminator())
      b.clone(inner, mapping);
    return mapping.lookupOrDefault(body.getTerminator()->getOperand(0));
  };
  // The bits of a thread's number that differ within a group.
  int64_t members = block ? -1 : kWarpSize - 1;
  if (subgroup && subgroup.getClusterSize())
    members &=
        int64_t{*subgroup.getClusterSize() - 1} * subgroup.getClusterStride();
  Value first = arith::AndIOp::create(b, thread, index(~members));
  Value end = block ? threads
                    : arith::MinUIOp::create(
                          b, threads,
                          arith::AddIOp::create(b, first, index(members + 1)));
  SmallVector<Value> start = {get(op->getOperand(0), thread),
                              arith::ConstantIntOp::create(b, 0, 1)};
  auto loop = scf::ForOp::create(b, first, end, index(1), start);
  b.setInsertionPointToStart(loop.getBody());
  Value other = loop.getInductionVar();
  Value takesPart = arith::AndIOp::create(
      b, memref::LoadOp::create(b, active, other),
      compare(arith::CmpIPredicate::eq,
              arith::AndIOp::create(b, other, index(~members)), first));
  Value sum = loop.getRegionIterArg(0), hasAny = loop.getRegionIterArg(1);
  Value own = get(op->getOperand(0), other);
  Value next = arith::SelectOp::create(b, hasAny, both(sum, own), own);
  scf::YieldOp::create(
      b, ValueRange{arith::SelectOp::create(b, takesPart, next, sum),
                    arith::OrIOp::create(b, hasAny, takesPart)});
  b.setInsertionPointAfter(loop);
  set(op->getResult(0), thread, loop.getResult(0));
}

void Serializer::emitLoop(scf::ForOp loop, Value active) {
  Value counter = loop.getInductionVar();
  assign(counter, loop.getLowerBound(), active);
  assign(loop.getRegionIterArgs(), loop.getInitArgs(), active);
  auto goesOn = [&](Value thread) {
    Value own = get(counter, thread);
    return compare(loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                         : arith::CmpIPredicate::slt,
                   own, get(loop.getUpperBound(), thread));
  };
  Value inside = narrow(active, goesOn);
  repeat([&] { return narrow(inside, goesOn, inside); },
         [&] {
           hasFailed |= failed(emit(*loop.getBody(), inside));
           assign(loop.getRegionIterArgs(), loop.getYieldedValues(), inside);
           forEach(inside, [&](Value thread) {
             Value own = get(counter, thread);
             set(counter, thread,
                 arith::AddIOp::create(b, own, get(loop.getStep(), thread)));
           });
         });
  assign(loop.getResults(), loop.getRegionIterArgs(), active);
}

LogicalResult Serializer::emit(Operation *op, Value active) {
  auto emitRegion = [&](Region &region, Value taken) {
    if (region.empty())
      return;
    hasFailed |= failed(emit(region.front(), taken));
    assign(op->getResults(), region.front().getTerminator()->getOperands(),
           taken);
  };
  auto broadcast = dyn_cast<gpu::SubgroupBroadcastOp>(op);
  if (isa<gpu::RotateOp, gpu::ShuffleOp>(op) ||
      (broadcast && broadcast.getLane())) {
    forEach(active, [&](Value thread) { shuffle(op, thread); });
  } else if (exchangesValues(op)) {
    forEach(active, [&](Value thread) { reduce(op, thread, active); });
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    for (Region &region : op->getRegions())
      emitRegion(
          region, narrow(active, [&](Value thread) -> Value {
            Value holds = get(branch.getCondition(), thread);
            return arith::XOrIOp::create(
                b, holds,
                arith::ConstantIntOp::create(b, region.getRegionNumber(), 1));
          }));
  } else if (auto counted = dyn_cast<scf::ForOp>(op)) {
    emitLoop(counted, active);
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    assign(loop.getBeforeArguments(), loop.getInits(), active);
    Value inside = narrow(
        active, [&](Value) { return arith::ConstantIntOp::create(b, 1, 1); });
    scf::ConditionOp test = loop.getConditionOp();
    repeat(
        [&] {
          hasFailed |= failed(emit(*loop.getBeforeBody(), inside));
          assign(loop.getAfterArguments(), test.getArgs(), inside);
          return narrow(
              inside,
              [&](Value thread) { return get(test.getCondition(), thread); },
              inside);
        },
        [&] {
          hasFailed |= failed(emit(*loop.getAfterBody(), inside));
          assign(loop.getBeforeArguments(), loop.getYieldOp().getOperands(),
                 inside);
        });
    assign(loop.getResults(), loop.getAfterArguments(), active);
  } else if (auto shared = dyn_cast<scf::ForallOp>(op);
             shared && shared.getMapping()) {
    // The threads would share it out, so the first does it all.
    bool isOfGrid = isa<gpu::GPUBlockMappingAttr>(shared.getMappingAttr()[0]);
    takeTurns(op, narrow(active, [&](Value thread) {
                Value number =
                    isOfGrid ? arith::OrIOp::create(b, thread,
                                                    blocks.getInductionVar())
                             : thread;
                return compare(arith::CmpIPredicate::eq, number, index(0));
              }));
  } else if (isa<scf::ExecuteRegionOp>(op) && op->getRegion(0).hasOneBlock()) {
    emitRegion(op->getRegion(0), active);
  } else if (!isa<gpu::BarrierOp>(op)) {
    return op->emitOpError(
        "has no plain loops with a barrier or an exchange of values in it");
  }
  return failure(hasFailed);
}

LogicalResult Serializer::emit(Block &block, Value active) {
  SmallVector<Operation *> turn;
  for (Operation &op : block.without_terminator()) {
    if (!endsTurn(&op)) {
      turn.push_back(&op);
      continue;
    }
    takeTurns(std::exchange(turn, {}), active);
    if (failed(emit(&op, active)))
      return failure();
  }
  takeTurns(turn, active);
  return success();
}

LogicalResult Serializer::run() {
  auto count = [&](gpu::KernelDim3 sizes) -> Value {
    return arith::MulIOp::create(b, arith::MulIOp::create(b, sizes.x, sizes.y),
                                 sizes.z);
  };
  auto split = [&](Value number, gpu::KernelDim3 sizes) {
    Value rest = arith::DivUIOp::create(b, number, sizes.x);
    return std::array<Value, 3>{arith::RemUIOp::create(b, number, sizes.x),
                                arith::RemUIOp::create(b, rest, sizes.y),
                                arith::DivUIOp::create(b, rest, sizes.y)};
  };
  auto list = [](gpu::KernelDim3 values) {
    return std::array{values.x, values.y, values.z};
  };
  threads = count(launch.getBlockSizeOperandValues());
  Value zero = index(0);
  Value end = count(launch.getGridSizeOperandValues());
  blocks = scf::ForOp::create(b, zero, end, index(1));

  // One buffer serves each block in turn.
  b.setInsertionPoint(blocks);
  launch.walk([&](Operation *op) {
    if (!isShared(op))
      return;
    SmallVector<Value> sizes = op->getOperands();
    if (Value bytes = launch.getDynamicSharedMemorySize();
        isa<gpu::DynamicSharedMemoryOp>(op))
      sizes.push_back(
          bytes ? arith::IndexCastOp::create(b, b.getIndexType(), bytes)
                : zero);
    allocations.push_back(memref::AllocOp::create(
        b, cast<MemRefType>(op->getResult(0).getType()), sizes));
    op->getResult(0).replaceAllUsesWith(allocations.back());
    op->erase();
  });

  b.setInsertionPointToStart(blocks.getBody());
  uniform.map(
      list(launch.getBlockIds()),
      split(blocks.getInductionVar(), launch.getGridSizeOperandValues()));
  Value all = narrow({}, [&](Value thread) {
    for (auto [id, own] :
         llvm::zip_equal(list(launch.getThreadIds()),
                         split(thread, launch.getBlockSizeOperandValues())))
      set(id, thread, own);
    return arith::ConstantIntOp::create(b, 1, 1);
  });
  if (failed(emit(launch.getBody().front(), all)))
    return failure();
  b.setInsertionPointAfter(blocks);
  for (Value buffer : allocations)
    memref::DeallocOp::create(b, buffer);
  launch.erase();
  return success();
}

/// One thread runs at a time.
static void dropAtomicity(Operation *op) {
  auto simple = dyn_cast<memref::AtomicRMWOp>(op);
  auto generic = dyn_cast<memref::GenericAtomicRMWOp>(op);
  if (!simple && !generic)
    return;
  IRRewriter rewriter(op);
  Location loc = op->getLoc();
  Value buffer = simple ? simple.getMemref() : generic.getMemref();
  ValueRange indices = simple ? simple.getIndices() : generic.getIndices();
  Value old = memref::LoadOp::create(rewriter, loc, buffer, indices);
  Value next;
  if (generic) {
    Operation *end = generic.getBody()->getTerminator();
    rewriter.inlineBlockBefore(generic.getBody(), op, old);
    next = end->getOperand(0);
    end->erase();
  } else {
    next = simple.getKind() == arith::AtomicRMWKind::assign
               ? simple.getValue()
               : arith::getReductionOp(simple.getKind(), rewriter, loc, old,
                                       simple.getValue());
  }
  memref::StoreOp::create(rewriter, loc, next, buffer, indices);
  rewriter.replaceOp(op, old);
}

LogicalResult raddle::serializeLaunches(ModuleOp module) {
  module.walk(dropAtomicity);
  return failure(module
                     .walk([](gpu::LaunchOp launch) {
                       return WalkResult(Serializer(launch).run());
                     })
                     .wasInterrupted());
}

/// Moves the ops that compute `value` in front of the launch, if it is the same
/// for all threads.
static bool hoist(Value value, gpu::LaunchOp launch) {
  Operation *op = value.getDefiningOp();
  if (!launch.getBody().isAncestor(value.getParentRegion()))
    return true;
  if (!op || op->getNumRegions() != 0 || !isPure(op) ||
      isa<gpu::GPUDialect>(op->getDialect()) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return hoist(operand, launch); }))
    return false;
  op->moveBefore(launch);
  return true;
}

static LogicalResult markShared(memref::AllocOp op, gpu::LaunchOp launch) {
  op->setAttr(kSharedAttr, UnitAttr::get(op.getContext()));
  if (llvm::all_of(op->getOperands(),
                   [&](Value size) { return hoist(size, launch); }))
    return success();
  return op.emitOpError("has no plain loops unless the host knows its size");
}

/// A new tensor whose workgroup buffer is taken stands for that buffer.
static LogicalResult shareBuffer(Operation *op, gpu::LaunchOp launch) {
  memref::AllocOp shared;
  for (Operation *user : op->getUsers()) {
    auto view = dyn_cast<bufferization::ToBufferOp>(user);
    auto type = view ? dyn_cast<MemRefType>(view.getType()) : nullptr;
    if (!type ||
        readSpace(type.getMemorySpace()) != gpu::AddressSpace::Workgroup ||
        !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<IndexType>))
      continue;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (!shared)
      shared = memref::AllocOp::create(
          b, MemRefType(MemRefType::Builder(type).setLayout({})),
          op->getOperands());
    view.replaceAllUsesWith(b.createOrFold<memref::CastOp>(type, shared));
  }
  return shared ? markShared(shared, launch) : success();
}

/// A thread's own buffer has to outlast its turn.
static WalkResult prepareKernelOp(Operation *op) {
  StringRef dialect = op->getName().getDialectNamespace();
  auto launch = op->getParentOfType<gpu::LaunchOp>();
  if (dialect == "nvvm" || dialect == "nvgpu" ||
      op->getName().getStringRef() == "llvm.inline_asm" ||
      (launch && launch.hasClusterSize()) ||
      (dialect == "gpu" && !exchangesValues(op) &&
       !isa<gpu::BarrierOp, gpu::DynamicSharedMemoryOp, gpu::LaunchOp,
            gpu::PrintfOp, gpu::TerminatorOp, gpu::YieldOp>(op)))
    return launch && launch.hasClusterSize()
               ? launch.emitOpError("has clusters, which the CPU lacks")
               : op->emitOpError("has no counterpart on the CPU");
  if (isa<gpu::PrintfOp>(op)) {
    op->erase();
    return success();
  }
  if (!launch)
    return success();
  if (isa<bufferization::AllocTensorOp, tensor::EmptyOp>(op))
    return shareBuffer(op, launch);
  if (!isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp>(op))
    return success();
  auto type = cast<MemRefType>(op->getResult(0).getType());
  std::optional<gpu::AddressSpace> space = readSpace(type.getMemorySpace());
  if (isa<memref::GetGlobalOp>(op) && space != gpu::AddressSpace::Private)
    return success();
  auto own = IRRewriter(op).replaceOpWithNewOp<memref::AllocOp>(
      op, type, SmallVector<Value>(op->getOperands()));
  return space == gpu::AddressSpace::Workgroup ? markShared(own, launch)
                                               : success();
}

LogicalResult raddle::prepareLaunches(ModuleOp module) {
  auto find = [](Operation *op) {
    return WalkResult(failure(isa<gpu::GPUDialect>(op->getDialect()) &&
                              !isa<gpu::BarrierOp>(op)));
  };
  if (!module.walk(find).wasInterrupted())
    return success();
  PassManager passes(module.getContext());
  passes.addPass(createInlineKernels());
  passes.addPass(createStructureControlFlow());
  passes.addPass(createInlineCalls());
  passes.addPass(createSymbolDCEPass());
  passes.addPass(createConvertGpuOps());
  return failure(failed(passes.run(module)) ||
                 module.walk(prepareKernelOp).wasInterrupted());
}
