#include "Thread.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"
#include "llvm/Support/SaveAndRestore.h"

#include <bit>

using namespace mlir;
using namespace mlir::raddle;

// A leaf's tags say how late it is known: none on the host, then one bit in the
// kernel and one more for each loop.
constexpr unsigned kKernelTags = 1;
/// Larger constants are added in registers, so that the rest cannot overflow.
constexpr int64_t kMaxImmediateElements = 1 << 24;

void Predicate::intersect(const Predicate &other) {
  bounds.intersect(other.bounds);
  for (Value flag : other.flags)
    if (!llvm::is_contained(flags, flag))
      flags.push_back(flag);
}

Value raddle::getDevicePointer(ImplicitLocOpBuilder &host, Value buffer) {
  Value address = memref::ExtractAlignedPointerAsIndexOp::create(host, buffer);
  address = arith::IndexCastOp::create(host, host.getI64Type(), address);
  return LLVM::IntToPtrOp::create(
      host, LLVM::LLVMPointerType::get(host.getContext(), 1), address);
}

Thread::Thread(gpu::LaunchOp launch, int64_t indexBits)
    : b(launch.getLoc(), launch.getBody().front().getTerminator()),
      host(launch.getLoc(), launch), indexType(b.getIntegerType(indexBits)),
      launch(launch), entry(launch.getLoc(), &launch.getBody().front().front()),
      positions(
          b, space, indexType,
          [this](AtomId leaf) { return leafEmitters.at(leaf)(); },
          [this](const IndexSpace::Atom &quotient) {
            return divideByHostValue(quotient);
          }),
      hostPositions(host, space, b.getIndexType(),
                    [this](AtomId leaf) { return hostLeaves.at(leaf); }),
      threadId(arith::IndexCastOp::create(
          entry, b.getI32Type(),
          gpu::ThreadIdOp::create(entry, gpu::Dimension::x))),
      idInRole(threadId) {}

void Thread::inRole(int64_t firstWarp, int64_t warps, int64_t number,
                    function_ref<void()> body) {
  llvm::SaveAndRestore ownBarrier(barrier, {number, warps * kWarpSize});
  llvm::SaveAndRestore ownId(idInRole);
  // A layout of a power of two of warps reads only the low bits.
  if (!llvm::isPowerOf2_64(warps) || firstWarp % warps != 0)
    idInRole = b.createOrFold<arith::SubIOp>(
        threadId, getConstant(firstWarp * kWarpSize, threadId.getType()));
  body();
}

void Thread::synchronize() {
  if (barrier.first == 0) {
    gpu::BarrierOp::create(b);
    return;
  }
  Type i32 = b.getI32Type();
  NVVM::BarrierOp::create(b, TypeRange(), getConstant(barrier.first, i32),
                          getConstant(barrier.second, i32), nullptr, Value());
}

/// Only then may the next launch start, so that no more than two overlap.
void Thread::awaitEarlierLaunch() {
  if (!launch->hasAttr(kEarlyAttr))
    return;
  InlinePTX(b).emit("griddepcontrol.wait");
  InlinePTX(b).emit("griddepcontrol.launch_dependents");
}

Value Thread::getConstant(int64_t value, Type type) {
  Value &constant = constants[{type, value}];
  if (!constant)
    constant = arith::ConstantOp::create(entry, b.getIntegerAttr(type, value));
  return constant;
}

Value Thread::castInteger(Value value, Type type) {
  return getValueOrCreateCastToIndexLike(b, b.getLoc(), type, value);
}

Poly Thread::addLazyLeaf(Interval range, unsigned tags,
                         std::function<Value()> emit) {
  Poly leaf = space.addLeaf(range, tags);
  leafEmitters[*leaf.asAtom()] = [this, emit = std::move(emit)] {
    return castInteger(emit(), indexType);
  };
  return leaf;
}

Poly Thread::addLeaf(Value value, Interval range) {
  if (auto found = leaves.find(value); found != leaves.end())
    return found->second;
  bool isOnHost = !launch.getBody().isAncestor(value.getParentRegion());
  Poly leaf = addLazyLeaf(range, isOnHost ? 0 : (2U << loopDepth) - 1,
                          [value] { return value; });
  if (isOnHost)
    hostLeaves[*leaf.asAtom()] = value;
  return leaves[value] = leaf;
}

bool raddle::isNonNegative(Value value) {
  if (auto maximum = value.getDefiningOp<arith::MaxSIOp>())
    return getConstantIntValue(maximum.getRhs()).value_or(-1) >= 0;
  return value.getDefiningOp<memref::DimOp>();
}

Element Thread::import(Value value) {
  if (value.getType().isIndex()) {
    if (std::optional<int64_t> constant = getConstantIntValue(value))
      return Poly(*constant);
    return addLeaf(value,
                   isNonNegative(value) ? Interval::nonNegative() : Interval());
  }
  return value;
}

Poly Thread::toPosition(const Element &element) {
  if (const auto *position = std::get_if<Poly>(&element))
    return *position;
  return addLeaf(std::get<Value>(element));
}

Predicate Thread::toPredicate(const Element &element) {
  if (const auto *predicate = std::get_if<Predicate>(&element))
    return *predicate;
  Value flag = std::get<Value>(element);
  return matchPattern(flag, m_One()) ? Predicate() : Predicate{{}, {flag}};
}

Value Thread::toValue(const Element &element) {
  if (const auto *value = std::get_if<Value>(&element))
    return *value;
  if (const auto *position = std::get_if<Poly>(&element))
    return positions.emit(*position);
  const auto &predicate = std::get<Predicate>(element);
  Value all = positions.emit(predicate.bounds);
  // A flag may be poison where the bounds fail, and a select stops that.
  for (Value flag : predicate.flags)
    all = b.createOrFold<arith::SelectOp>(all, flag,
                                          getConstant(0, flag.getType()));
  return all;
}

SmallVector<Value> Thread::toValues(ArrayRef<Element> elements) {
  return llvm::map_to_vector(
      elements, [&](const Element &element) { return toValue(element); });
}

/// For n < 2^31, n / d is (2n * m) >> (32 + s), with s = ceil(log2 d) and
/// m = ceil(2^(31+s) / d). The host computes m and s once for all threads.
Value Thread::divideByHostValue(const IndexSpace::Atom &quotient) {
  if (!indexType.isInteger(32) || quotient.denominator.asConstant() ||
      space.getTags(quotient.denominator) != 0 ||
      space.getRange(quotient.numerator).low < 0)
    return {};
  auto &[multiplier, shift] = reciprocals[quotient.denominator];
  if (!multiplier) {
    auto constant = [&](int64_t value) -> Value {
      return arith::ConstantIntOp::create(host, value, 64);
    };
    Value one = constant(1);
    Value divisor = arith::IndexCastOp::create(
        host, one.getType(), hostPositions.emit(quotient.denominator));
    divisor = arith::MinSIOp::create(
        host, arith::MaxSIOp::create(host, divisor, one), constant(INT32_MAX));
    Value zeros = math::CountLeadingZerosOp::create(
        host, arith::SubIOp::create(host, divisor, one));
    Value log = arith::SubIOp::create(host, constant(64), zeros);
    Value power = arith::ShLIOp::create(host, constant(int64_t{1} << 31), log);
    multiplier = arith::TruncIOp::create(
        host, indexType, arith::CeilDivUIOp::create(host, power, divisor));
    shift = arith::TruncIOp::create(host, indexType, log);
  }
  Value high = arith::MulUIExtendedOp::create(
                   b, positions.emit(quotient.numerator * 2), multiplier)
                   .getHigh();
  return arith::ShRUIOp::create(b, high, shift);
}

Poly Thread::mapThreadBits(const LinearMap &map, uint32_t flipped) {
  uint32_t reached = map.getReachedBits();
  if (reached == 0)
    return flipped;
  auto [known, isNew] = threadBits.try_emplace({map.columns, flipped});
  if (!isNew)
    return known->second;
  if (flipped != 0) {
    Poly unflipped = mapThreadBits(map, 0);
    return known->second = addLazyLeaf(
               {0, reached | flipped}, kKernelTags, [=, this]() -> Value {
                 return arith::XOrIOp::create(b, positions.emit(unflipped),
                                              getConstant(flipped, indexType));
               });
  }

  // Bits that move by the same distance move together.
  std::map<int, uint32_t> byShift;
  for (auto [bit, column] : llvm::enumerate(map.columns))
    for (uint32_t rest = column; rest != 0; rest &= rest - 1)
      byShift[std::countr_zero(rest) - static_cast<int>(bit)] |= 1U << bit;
  return known->second = addLazyLeaf({0, reached}, kKernelTags, [=, this] {
           Type i32 = threadId.getType();
           Value sum = getConstant(0, i32);
           for (auto [shift, bits] : byShift) {
             Value part =
                 arith::AndIOp::create(b, idInRole, getConstant(bits, i32));
             Value distance = getConstant(std::abs(shift), i32);
             part = shift < 0 ? b.createOrFold<arith::ShRUIOp>(part, distance)
                              : b.createOrFold<arith::ShLIOp>(part, distance);
             sum = b.createOrFold<arith::XOrIOp>(part, sum);
           }
           return sum;
         });
}

Poly Thread::getCoordinate(const Layout &layout, unsigned dim) {
  // The common factor stays outside the leaf, where alignment can see it.
  LinearMap along;
  for (uint32_t column : layout.getThreads().columns)
    along.columns.push_back(layout.shape.unpack(column)[dim]);
  uint32_t reached = along.getReachedBits();
  uint32_t step = std::max(reached & -reached, 1U);
  for (uint32_t &column : along.columns)
    column /= step;
  Poly own = mapThreadBits(along, 0) * step;
  if (layout.groupDim == dim)
    own = own + getGroup(layout) * layout.shape.getSizes()[dim];
  return own;
}

Poly Thread::getGroup(const Layout &layout) {
  if (layout.groups == 1)
    return 0;
  size_t bits = layout.getThreads().size();
  auto [known, isNew] = groups.try_emplace({bits, layout.groups});
  if (isNew)
    known->second =
        addLazyLeaf({0, layout.groups - 1}, kKernelTags, [=, this]() -> Value {
          return arith::ShRUIOp::create(b, idInRole,
                                        getConstant(bits, idInRole.getType()));
        });
  return known->second;
}

Predicate Thread::isFirstCopy(const Layout &layout) {
  LinearMap copies = layout.getThreads();
  for (auto [bit, column] : llvm::enumerate(copies.columns))
    column = column == 0 ? 1U << bit : 0;
  Predicate first;
  first.bounds.requireNonNegative(mapThreadBits(copies, 0) * -1, space);
  if (!layout.groupDim)
    first.bounds.requireNonNegative(getGroup(layout) * -1, space);
  return first;
}

Value Thread::getPointer(Value base, const Poly &position, int64_t scale) {
  if (position == 0)
    return base;
  return pointers.getOrCreate(
      {base.getAsOpaquePointer(), position}, [&]() -> Value {
        return LLVM::GEPOp::create(b, base.getType(),
                                   b.getIntegerType(8 * scale), base,
                                   ValueRange(positions.emit(position)));
      });
}

Value Thread::getBase(Value buffer) {
  Value &base = hostPointers[buffer];
  if (!base)
    base = getDevicePointer(host, buffer);
  return base;
}

std::pair<Value, int64_t> Thread::getAddress(Value buffer,
                                             const Poly &position) {
  Value base = getBase(buffer);
  int64_t bytes = getStorageBytes(getElementTypeOrSelf(buffer));
  int64_t immediate = position.getConstant() % kMaxImmediateElements;
  return {getPointer(base, position - immediate, bytes), immediate * bytes};
}

void Thread::inRegion(Block *block, bool isLoop, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(block);
  positions.enterRegion();
  pointers.enterRegion();
  loopDepth += isLoop;
  body();
  loopDepth -= isLoop;
  pointers.leaveRegion();
  positions.leaveRegion();
}

void Thread::ifThen(const Predicate &condition, function_ref<void()> body) {
  if (condition.isAlways())
    return body();
  inRegion(scf::IfOp::create(b, toValue(condition)).thenBlock(),
           /*isLoop=*/false, body);
}
