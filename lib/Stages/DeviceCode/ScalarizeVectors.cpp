// Chooses which of a thread's vectors are stored, and builds the loops that
// store them, or write them to memory. Lanes.h says how.

#include "DeviceCode.h"
#include "Lanes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "raddle/Core/Builder/Checks.h"
#include "raddle/Core/Builder/KernelScopes.h"
#include "raddle/Core/Chips/Chip.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::raddle;
using Values = Lanes::Values;

/// The longest chain of ops that is computed in one loop. It bounds recursion.
constexpr unsigned kMaxChain = 64;

bool raddle::canScalarize(Operation *op) {
  if (auto mask = dyn_cast<vector::MaskOp>(op))
    return !mask.hasPassthru() &&
           isa_and_present<vector::ContractionOp, vector::OuterProductOp>(
               mask.getMaskableOp());
  return isa<vector::BitCastOp, vector::BroadcastOp, vector::CompressStoreOp,
             vector::ConstantMaskOp, vector::ContractionOp,
             vector::CreateMaskOp, vector::DeinterleaveOp, vector::ExpandLoadOp,
             vector::ExtractOp, vector::ExtractStridedSliceOp, vector::FMAOp,
             vector::FromElementsOp, vector::GatherOp, vector::InsertOp,
             vector::InsertStridedSliceOp, vector::InterleaveOp, vector::LoadOp,
             vector::MaskedLoadOp, vector::MaskedStoreOp,
             vector::MultiDimReductionOp, vector::OuterProductOp,
             vector::ReductionOp, vector::ScanOp, vector::ScatterOp,
             vector::ShapeCastOp, vector::ShuffleOp, vector::StepOp,
             vector::StoreOp, vector::ToElementsOp, vector::TransferReadOp,
             vector::TransferWriteOp, vector::TransposeOp, vector::YieldOp>(op);
}

static bool isVector(Value value) { return isa<VectorType>(value.getType()); }

namespace {
class Scalarizer {
public:
  Scalarizer(Operation *kernel, const BufferAliases &aliases);
  void run();

private:
  Value allocate(Value vector);
  bool canWait(Operation *op);
  void storeElements(Value vector, function_ref<Value(int64_t)> getElement);
  void write(Operation *op, Value vector, Value buffer);
  bool accessRuns(Operation *op);
  void passWhole(Operation *op);
  void compress(vector::CompressStoreOp op);
  void expand(vector::ExpandLoadOp op);
  void scan(vector::ScanOp op);
  void define(Operation *op);
  void rewrite(Operation *op);

  Operation *kernel;
  const BufferAliases &aliases;
  Lanes lanes;
  ImplicitLocOpBuilder &b;
  SetVector<Value> writtenBuffers;
  /// How many ops a lane takes, for each vector that is not stored.
  DenseMap<Value, unsigned> chains;
};
} // namespace

Scalarizer::Scalarizer(Operation *kernel, const BufferAliases &aliases)
    : kernel(kernel), aliases(aliases), lanes(kernel), b(lanes.b) {
  for (const BufferAccess &access : aliases.getAccesses(kernel))
    if (access.writes)
      writtenBuffers.insert(getRootBuffer(access.buffer));
}

Value Scalarizer::allocate(Value vector) {
  auto type = cast<VectorType>(vector.getType());
  return lanes.buffers[vector] = memref::AllocaOp::create(
             b, MemRefType::get(type.getShape(), type.getElementType(),
                                MemRefLayoutAttrInterface(),
                                b.getAttr<gpu::AddressSpaceAttr>(
                                    gpu::AddressSpace::Private)));
}

/// Whether the op's lanes can be computed where they are used.
bool Scalarizer::canWait(Operation *op) {
  if (op->getNumResults() != 1 || !isVector(op->getResult(0)))
    return false;
  if (llvm::none_of(op->getOperands(), isVector) && isMemoryEffectFree(op))
    return true;
  for (const BufferAccess &read : aliases.getAccesses(op))
    if (llvm::any_of(writtenBuffers, [&](Value written) {
          return aliases.mayAlias(written, read.buffer);
        }))
      return false;
  if (!op->hasOneUse())
    return false;
  // These ask for a lane many times.
  Operation *user = *op->user_begin();
  if (user->getBlock() != op->getBlock() ||
      isa<vector::BroadcastOp, vector::ContractionOp, vector::OuterProductOp>(
          user))
    return false;
  unsigned chain = 1;
  for (Value operand : op->getOperands())
    chain += chains.lookup(operand);
  if (chain > kMaxChain)
    return false;
  chains[op->getResult(0)] = chain;
  return true;
}

void Scalarizer::storeElements(Value vector,
                               function_ref<Value(int64_t)> getElement) {
  auto type = cast<VectorType>(vector.getType());
  allocate(vector);
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  for (int64_t lane = 0; lane < type.getNumElements(); ++lane) {
    Values at;
    for (int64_t coordinate : delinearize(lane, strides))
      at.push_back(lanes.constant(coordinate));
    lanes.set(vector, at, getElement(lane));
  }
}

void Scalarizer::write(Operation *op, Value vector, Value buffer) {
  lanes.forEach(getLaneShape(vector), [&](const Values &at) {
    std::pair<Values, Value> place = lanes.locate(op, at);
    lanes.when(place.second, nullptr, [&] {
      memref::StoreOp::create(b, lanes.get(vector, at), buffer, place.first);
      return Value();
    });
  });
}

/// The dimension of the vector along which it is worth moving several elements
/// at once, if any.
static std::optional<size_t> findRunDim(const LaneAccess &access) {
  auto type = cast<MemRefType>(access.buffer.getType());
  Type element = type.getElementType();
  const auto *dim = llvm::find(access.dims, type.getRank() - 1);
  if (dim == access.dims.end() || !element.isIntOrFloat() ||
      !type.isStrided() ||
      element.getIntOrFloatBitWidth() != 8 * getStorageBytes(element) ||
      getLaneShape(access.data)[dim - access.dims.begin()] == 1 ||
      isPrivate(cast<MemRefType>(getRootBuffer(access.buffer).getType())))
    return std::nullopt;
  int64_t stride = type.getStridesAndOffset().first.back();
  if (stride != 1 && ShapedType::isStatic(stride))
    return std::nullopt;
  return dim - access.dims.begin();
}

/// Cuts a small access into runs of up to 16 bytes. Says whether it did.
bool Scalarizer::accessRuns(Operation *op) {
  std::optional<LaneAccess> access = describeAccess(op);
  if (!access || isa<memref::LoadOp, memref::StoreOp>(op))
    return false;
  std::optional<size_t> dim = findRunDim(*access);
  Value data = access->data;
  if (!dim || !lanes.unrolls(getLaneShape(data)))
    return false;
  bool reads = op->getNumResults() != 0;
  if (reads)
    allocate(data);
  Type element = getElementTypeOrSelf(data);
  SmallVector<int64_t> rows(getLaneShape(data));
  int64_t length = std::exchange(rows[*dim], 1);

  lanes.forEach(rows, [&](Values at) {
    for (int64_t first = 0, count = 0; first < length; first += count) {
      count = llvm::bit_floor<uint64_t>(std::clamp<int64_t>(
          kMaxAccessBytes / getStorageBytes(element), 1, length - first));
      Values start, flags, values;
      for (int64_t lane = first; lane < first + count; ++lane) {
        at[*dim] = lanes.constant(lane);
        auto [indices, isOn] = lanes.locate(op, at);
        start = lane == first ? indices : start;
        flags.push_back(isOn ? isOn : arith::ConstantIntOp::create(b, 1, 1));
        Value given = reads ? access->fill : data;
        values.push_back(given ? lanes.get(given, at)
                               : ub::PoisonOp::create(b, element));
      }
      auto type = VectorType::get(count, element);
      Value mask =
          vector::FromElementsOp::create(b, type.clone(b.getI1Type()), flags);
      Value run = vector::FromElementsOp::create(b, type, values);
      if (!reads) {
        vector::MaskedStoreOp::create(b, access->buffer, start, mask, run);
        continue;
      }
      run = vector::MaskedLoadOp::create(b, type, access->buffer, start, mask,
                                         run);
      for (auto [lane, value] : llvm::enumerate(
               vector::ToElementsOp::create(b, run).getElements())) {
        at[*dim] = lanes.constant(first + lane);
        lanes.set(data, at, value);
      }
    }
  });
  return true;
}

/// Whether the op means something else than one op for each lane.
static bool takesWholeVectors(Operation *op) {
  if (isa<memref::LoadOp, memref::StoreOp>(op))
    return isa<VectorType>(getElementTypeOrSelf(describeAccess(op)->buffer));
  return !isa<arith::ArithDialect, math::MathDialect, ub::UBDialect,
              vector::VectorDialect>(op->getDialect());
}

/// An instruction of the user's gets its vectors joined, and gives them apart.
void Scalarizer::passWhole(Operation *op) {
  auto getPosition = [](Value vector, int64_t lane) {
    return delinearize(lane, computeStrides(getLaneShape(vector)));
  };
  SmallVector<Value> operands = op->getOperands();
  for (Value &operand : operands) {
    if (!isVector(operand))
      continue;
    Value whole = ub::PoisonOp::create(b, operand.getType());
    for (int64_t lane :
         llvm::seq(ShapedType::getNumElements(getLaneShape(operand)))) {
      SmallVector<int64_t> position = getPosition(operand, lane);
      Value own =
          lanes.get(operand, llvm::map_to_vector(position, [&](int64_t at) {
                      return lanes.constant(at);
                    }));
      whole = vector::InsertOp::create(b, own, whole, position);
    }
    operand = whole;
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (auto [result, own] :
       llvm::zip_equal(op->getResults(), copy->getResults())) {
    if (!isVector(result))
      result.replaceAllUsesWith(own);
    else
      storeElements(result, [&, whole = own](int64_t lane) {
        return vector::ExtractOp::create(b, whole, getPosition(whole, lane));
      });
  }
}

void Scalarizer::compress(vector::CompressStoreOp op) {
  Values indices = op.getIndices();
  lanes.fold(getLaneShape(op.getMask()), indices.back(),
             [&](const Values &at, Value next) {
               indices.back() = next;
               return lanes.when(lanes.get(op.getMask(), at), next, [&] {
                 memref::StoreOp::create(b, lanes.get(op.getValueToStore(), at),
                                         op.getBase(), indices);
                 return lanes.add(next, lanes.constant(1));
               });
             });
}

void Scalarizer::expand(vector::ExpandLoadOp op) {
  Value buffer = allocate(op);
  Values indices = op.getIndices();
  lanes.fold(
      getLaneShape(op), indices.back(), [&](const Values &at, Value next) {
        indices.back() = next;
        memref::StoreOp::create(b, lanes.get(op.getPassThru(), at), buffer, at);
        return lanes.when(lanes.get(op.getMask(), at), next, [&] {
          memref::StoreOp::create(
              b, memref::LoadOp::create(b, op.getBase(), indices), buffer, at);
          return lanes.add(next, lanes.constant(1));
        });
      });
}

/// Only an exclusive scan starts from its initial value.
void Scalarizer::scan(vector::ScanOp op) {
  Value all = allocate(op.getDest());
  Value last = allocate(op.getAccumulatedValue());
  auto dim = static_cast<int64_t>(op.getReductionDim());
  lanes.forEach(getLaneShape(op.getInitialValue()), [&](const Values &row) {
    auto getLane = [&](Value step) {
      Values at = row;
      at.insert(at.begin() + dim, step);
      return at;
    };
    Values first = getLane(lanes.constant(0));
    Value start = op.getInclusive() ? lanes.get(op.getSource(), first)
                                    : lanes.get(op.getInitialValue(), row);
    memref::StoreOp::create(b, start, all, first);
    Value total =
        lanes.fold(getLaneShape(op.getSource())[dim] - 1, start,
                   [&](const Values &step, Value earlier) {
                     Values at = getLane(lanes.add(step[0], lanes.constant(1)));
                     Value term =
                         lanes.get(op.getSource(),
                                   op.getInclusive() ? at : getLane(step[0]));
                     Value next = lanes.combine(op.getKind(), term, earlier);
                     memref::StoreOp::create(b, next, all, at);
                     return next;
                   });
    memref::StoreOp::create(b, total, last, row);
  });
}

void Scalarizer::define(Operation *op) {
  if (canWait(op))
    return;
  for (OpResult result : op->getResults()) {
    if (!isVector(result)) {
      result.replaceAllUsesWith(lanes.compute(result, {}));
      continue;
    }
    allocate(result);
    lanes.forEach(getLaneShape(result), [&](const Values &at) {
      lanes.set(result, at, lanes.compute(result, at));
    });
  }
}

void Scalarizer::rewrite(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  if (takesWholeVectors(op))
    return passWhole(op);
  if (accessRuns(op))
    return;
  TypeSwitch<Operation *>(op)
      .Case<vector::TransferWriteOp, vector::StoreOp, vector::MaskedStoreOp,
            vector::ScatterOp>([&](auto store) {
        write(op, store.getValueToStore(), store.getBase());
      })
      .Case([&](vector::CompressStoreOp store) { compress(store); })
      .Case([&](vector::ExpandLoadOp load) { expand(load); })
      .Case([&](vector::ScanOp typed) { scan(typed); })
      .Case([&](vector::FromElementsOp list) {
        storeElements(list, [&](int64_t lane) { return op->getOperand(lane); });
      })
      .Case([&](arith::ConstantOp constant) {
        auto elements = cast<ElementsAttr>(constant.getValue());
        if (!elements.isSplat())
          storeElements(constant, [&](int64_t lane) {
            return arith::ConstantOp::create(
                b, cast<TypedAttr>(elements.getValues<Attribute>()[lane]));
          });
      })
      // A cell for a vector has become a buffer of its lanes.
      .Case([&](memref::StoreOp store) {
        lanes.forEach(getLaneShape(store.getValue()), [&](const Values &at) {
          memref::StoreOp::create(b, lanes.get(store.getValue(), at),
                                  op->getOperand(1), at);
        });
      })
      .Case([&](memref::LoadOp load) {
        allocate(load);
        lanes.forEach(getLaneShape(load), [&](const Values &at) {
          lanes.set(load, at, memref::LoadOp::create(b, op->getOperand(0), at));
        });
      })
      .Default([&](Operation *) { define(op); });
}

/// A thread that fails the assertion ends, so the masks behind it need not say
/// which lanes passed.
static void widenMasksBehind(Operation *assertion) {
  Value passes = getAssertedLanes(assertion);
  if (!passes)
    return;
  for (Operation *user :
       SetVector<Operation *>(llvm::from_range, passes.getUsers())) {
    Operation *here = assertion->getBlock()->findAncestorOpInBlock(*user);
    if (isa<arith::AndIOp>(user) && user->getOperand(1) == passes && here &&
        assertion->isBeforeInBlock(here)) {
      user->getResult(0).replaceAllUsesWith(user->getOperand(0));
      user->erase();
    }
  }
}

void Scalarizer::run() {
  SmallVector<Operation *> assertions;
  kernel->walk([&](cf::AssertOp op) { assertions.push_back(op); });
  llvm::for_each(assertions, widenMasksBehind);
  kernel->walk([&](vector::MaskOp mask) {
    Operation *inner = mask.getMaskableOp();
    lanes.masks[inner] = mask.getMask();
    inner->moveBefore(mask);
    mask->replaceAllUsesWith(inner);
    mask.erase();
  });
  SmallVector<Operation *> ops;
  kernel->walk([&](Operation *op) {
    if (llvm::any_of(op->getOperands(), isVector) ||
        llvm::any_of(op->getResults(), isVector))
      ops.push_back(op);
    if (!isa<memref::AllocOp, memref::AllocaOp>(op))
      return;
    auto cell = cast<MemRefType>(op->getResult(0).getType());
    if (auto held = dyn_cast<VectorType>(cell.getElementType());
        held && cell.getRank() == 0 &&
        llvm::all_of(op->getUsers(),
                     llvm::IsaPred<memref::LoadOp, memref::StoreOp>))
      op->getResult(0).setType(
          cell.cloneWith(held.getShape(), held.getElementType()));
  });
  for (Operation *op : ops)
    rewrite(op);
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

void raddle::scalarizeVectors(Operation *kernel, const BufferAliases &aliases) {
  Scalarizer(kernel, aliases).run();
}
