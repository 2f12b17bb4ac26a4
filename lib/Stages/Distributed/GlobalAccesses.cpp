#include "GlobalAccesses.h"

#include "Words.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "raddle/Core/Builder/InlinePTX.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::raddle;

GlobalAccess::GlobalAccess(Thread &thread, Value buffer, const Poly &offset,
                           const Registers &positions, const Registers &mask)
    : thread(thread), b(thread.b), buffer(buffer),
      elementType(getElementTypeOrSelf(buffer)) {
  if (elementType.isIndex())
    elementType = b.getI64Type();
  for (auto [position, live] : llvm::zip_equal(positions, mask)) {
    this->positions.push_back(offset + thread.toPosition(position));
    this->mask.push_back(Thread::toPredicate(live));
  }
}

std::optional<GlobalAccess::Vector>
GlobalAccess::tryVector(size_t first, size_t width, bool allowRagged) const {
  if (first % width != 0 || first + width > positions.size() ||
      !positions[first].isMultipleOf(width))
    return std::nullopt;
  Vector part{first, width, mask[first], std::nullopt};
  Predicate any = mask[first];
  size_t mostLimits = any.bounds.getLimits().size();
  for (size_t next = 1; next < width; ++next) {
    const Predicate &live = mask[first + next];
    if (positions[first + next] != positions[first] + next ||
        live.flags != any.flags)
      return std::nullopt;
    part.whole.intersect(live);
    any.bounds = any.bounds.hull(live.bounds);
    mostLimits = std::max(mostLimits, live.bounds.getLimits().size());
  }
  if (part.whole == any)
    return part;
  // The elements must differ only in how near they are to the same edges.
  if (!allowRagged || part.whole.bounds.isNever() ||
      part.whole.bounds.getLimits().size() > mostLimits)
    return std::nullopt;
  part.ragged = any;
  return part;
}

SmallVector<GlobalAccess::Vector>
GlobalAccess::findVectors(size_t maxWidth, bool allowRagged) const {
  SmallVector<Vector> parts;
  for (size_t first = 0; first < positions.size();
       first += parts.back().width) {
    std::optional<Vector> part;
    for (size_t width = maxWidth; !part; width /= 2)
      part = tryVector(first, width, allowRagged);
    parts.push_back(*part);
  }
  return parts;
}

SmallVector<GlobalAccess::Vector> GlobalAccess::findWidestVectors() const {
  return findVectors(kMaxAccessBytes / getStorageBytes(elementType),
                     /*allowRagged=*/true);
}

static Value butNot(Thread &thread, const Predicate &holds,
                    const Predicate &fails) {
  Value excluded = thread.toValue(fails);
  return arith::SelectOp::create(thread.b, excluded,
                                 thread.getConstant(0, excluded.getType()),
                                 thread.toValue(holds));
}

/// Whether the mask ends inside any of this thread's vectors. That is rare, so
/// all of them share one branch, to single elements. Null if it never does.
Value GlobalAccess::isCut(ArrayRef<Vector> parts) {
  Value any;
  for (const Vector &part : parts) {
    if (!part.ragged)
      continue;
    Value cut = butNot(thread, *part.ragged, part.whole);
    any = any ? arith::OrIOp::create(b, any, cut) : cut;
  }
  return any;
}

Value GlobalAccess::isLiveInCutVector(const Vector &part, size_t reg) {
  return butNot(thread, mask[reg], part.whole);
}

SmallVector<Value> GlobalAccess::loadVector(size_t first, Value live,
                                            ArrayRef<Value> fill,
                                            bool isReadOnly) {
  auto [pointer, immediate] = getAddress(first);
  Value words = packWords(b, fill);
  words = LoadOp::create(b, words.getType(), pointer, immediate, live, words,
                         isReadOnly);
  return unpackWords(b, words, elementType);
}

void GlobalAccess::storeVector(size_t first, Value live,
                               ArrayRef<Value> values) {
  auto [pointer, immediate] = getAddress(first);
  StoreOp::create(b, packWords(b, values), pointer, immediate, live);
}

Registers GlobalAccess::load(const Registers &fill, bool isReadOnly) {
  SmallVector<Value> values = thread.toValues(fill);
  // ptxas keeps a register that only a predicated load writes alive around the
  // whole loop, and beside a role's sums there is no room for that.
  for (Value &value : values)
    if (thread.isInRole() && value.getDefiningOp<ub::PoisonOp>())
      value = arith::ConstantOp::create(b, b.getZeroAttr(elementType));
  SmallVector<Vector> parts = findWidestVectors();
  auto of = [](MutableArrayRef<Value> all, const Vector &part) {
    return all.slice(part.first, part.width);
  };

  // Cut vectors come first and become the fill of the others, so that the
  // common path does not wait for a load at the branch.
  if (Value cut = isCut(parts)) {
    auto branch = scf::IfOp::create(b, ValueRange(values).getTypes(), cut,
                                    /*withElseRegion=*/true);
    thread.inRegion(branch.elseBlock(), false,
                    [&] { scf::YieldOp::create(b, values); });
    thread.inRegion(branch.thenBlock(), false, [&] {
      for (const Vector &part : parts)
        for (size_t reg = part.first;
             part.ragged && reg < part.first + part.width; ++reg)
          values[reg] = loadVector(reg, isLiveInCutVector(part, reg),
                                   values[reg], isReadOnly)[0];
      scf::YieldOp::create(b, values);
    });
    values = branch.getResults();
  }

  std::multimap<Poly, const Vector *> loaded;
  for (const Vector &part : parts) {
    if (part.whole.bounds.isNever()) {
      for (Value &value : of(values, part))
        if (value.getDefiningOp<ub::PoisonOp>())
          value = arith::ConstantOp::create(b, b.getZeroAttr(elementType));
      continue;
    }
    // A broadcast asks for the same elements again.
    auto [begin, end] = loaded.equal_range(positions[part.first]);
    auto twin = std::find_if(begin, end, [&](const auto &entry) {
      const Vector &other = *entry.second;
      return other.width == part.width && other.whole == part.whole &&
             !other.ragged && !part.ragged &&
             llvm::equal(ArrayRef(fill).slice(other.first, other.width),
                         ArrayRef(fill).slice(part.first, part.width));
    });
    if (twin != end) {
      llvm::copy(of(values, *twin->second), of(values, part).begin());
      continue;
    }
    loaded.emplace(positions[part.first], &part);
    llvm::copy(loadVector(part.first, thread.toValue(part.whole),
                          of(values, part), isReadOnly),
               of(values, part).begin());
  }
  return {values.begin(), values.end()};
}

void GlobalAccess::store(const Registers &elements, const Predicate &isWriter) {
  for (Predicate &live : mask)
    live.intersect(isWriter);
  SmallVector<Value> values = thread.toValues(elements);
  SmallVector<Vector> parts = findWidestVectors();
  for (const Vector &part : parts)
    if (!part.whole.bounds.isNever())
      storeVector(part.first, thread.toValue(part.whole),
                  ArrayRef(values).slice(part.first, part.width));
  if (Value cut = isCut(parts))
    thread.ifThen({{}, {cut}}, [&] {
      for (const Vector &part : parts)
        for (size_t reg = part.first;
             part.ragged && reg < part.first + part.width; ++reg)
          storeVector(reg, isLiveInCutVector(part, reg), values[reg]);
    });
}

void GlobalAccess::prefetch(const Predicate &asks) {
  for (auto [reg, live] : llvm::enumerate(mask)) {
    live.intersect(asks);
    auto [pointer, immediate] = getAddress(reg);
    InlinePTX ptx(b);
    std::string guard = ptx.addGuard(thread.toValue(live));
    ptx.emit(guard + "prefetch.global.L2 " +
             ptx.addAddress(pointer, immediate));
  }
}
