#include "GlobalAccesses.h"

#include "Words.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "raddle/Core/Chips/Chip.h"
#include "raddle/Core/Dialect/Raddle.h"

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

std::optional<GlobalAccess::Run>
GlobalAccess::tryRun(size_t first, size_t width, bool allowRagged) const {
  if (first % width != 0 || first + width > positions.size() ||
      !positions[first].isMultipleOf(width))
    return std::nullopt;
  Run run{first, width, mask[first], std::nullopt};
  Predicate any = mask[first];
  size_t mostLimits = any.bounds.getLimits().size();
  for (size_t next = 1; next < width; ++next) {
    const Predicate &live = mask[first + next];
    if (positions[first + next] != positions[first] + next ||
        live.flags != any.flags)
      return std::nullopt;
    run.whole.intersect(live);
    any.bounds = any.bounds.hull(live.bounds);
    mostLimits = std::max(mostLimits, live.bounds.getLimits().size());
  }
  if (run.whole == any)
    return run;
  // The elements must differ only in how near they are to the same edges.
  if (!allowRagged || run.whole.bounds.isNever() ||
      run.whole.bounds.getLimits().size() > mostLimits)
    return std::nullopt;
  run.ragged = any;
  return run;
}

SmallVector<GlobalAccess::Run> GlobalAccess::findRuns(size_t maxWidth,
                                                      bool allowRagged) const {
  SmallVector<Run> runs;
  for (size_t first = 0; first < positions.size(); first += runs.back().width) {
    std::optional<Run> run;
    for (size_t width = maxWidth; !run; width /= 2)
      run = tryRun(first, width, allowRagged);
    runs.push_back(*run);
  }
  return runs;
}

SmallVector<GlobalAccess::Run> GlobalAccess::findWidestRuns() const {
  return findRuns(kMaxAccessBytes / getStorageBytes(elementType),
                  /*allowRagged=*/true);
}

static Value butNot(Thread &thread, const Predicate &holds,
                    const Predicate &fails) {
  Value excluded = thread.toValue(fails);
  return arith::SelectOp::create(thread.b, excluded,
                                 thread.getConstant(0, excluded.getType()),
                                 thread.toValue(holds));
}

/// Whether the mask ends inside any of this thread's runs. That is rare, so all
/// of them share one branch, to single elements. Null if it never does.
Value GlobalAccess::isCut(ArrayRef<Run> runs) {
  Value any;
  for (const Run &run : runs) {
    if (!run.ragged)
      continue;
    Value cut = butNot(thread, *run.ragged, run.whole);
    any = any ? arith::OrIOp::create(b, any, cut) : cut;
  }
  return any;
}

Value GlobalAccess::isLiveInCutRun(const Run &run, size_t reg) {
  return butNot(thread, mask[reg], run.whole);
}

SmallVector<Value> GlobalAccess::loadRun(size_t first, Value live,
                                         ArrayRef<Value> fill,
                                         bool isReadOnly) {
  auto [pointer, immediate] = getAddress(first);
  Value words = packWords(b, fill);
  words = LoadOp::create(b, words.getType(), pointer, immediate, live, words,
                         isReadOnly);
  return unpackWords(b, words, elementType);
}

void GlobalAccess::storeRun(size_t first, Value live, ArrayRef<Value> values) {
  auto [pointer, immediate] = getAddress(first);
  StoreOp::create(b, packWords(b, values), pointer, immediate, live);
}

Registers GlobalAccess::load(const Registers &fill, bool isReadOnly) {
  SmallVector<Value> values = thread.toValues(fill);
  SmallVector<Run> runs = findWidestRuns();
  auto of = [](MutableArrayRef<Value> all, const Run &run) {
    return all.slice(run.first, run.width);
  };

  // Cut runs come first and become the fill of the others, so that the common
  // path does not wait for a load at the branch.
  if (Value cut = isCut(runs)) {
    auto branch = scf::IfOp::create(b, ValueRange(values).getTypes(), cut,
                                    /*withElseRegion=*/true);
    thread.inRegion(branch.elseBlock(), false,
                    [&] { scf::YieldOp::create(b, values); });
    thread.inRegion(branch.thenBlock(), false, [&] {
      for (const Run &run : runs)
        for (size_t reg = run.first; run.ragged && reg < run.first + run.width;
             ++reg)
          values[reg] = loadRun(reg, isLiveInCutRun(run, reg), values[reg],
                                isReadOnly)[0];
      scf::YieldOp::create(b, values);
    });
    values = branch.getResults();
  }

  std::multimap<Poly, const Run *> loaded;
  for (const Run &run : runs) {
    if (run.whole.bounds.isNever()) {
      for (Value &value : of(values, run))
        if (value.getDefiningOp<ub::PoisonOp>())
          value = arith::ConstantOp::create(b, b.getZeroAttr(elementType));
      continue;
    }
    // A broadcast asks for the same elements again.
    auto [begin, end] = loaded.equal_range(positions[run.first]);
    auto twin = std::find_if(begin, end, [&](const auto &entry) {
      const Run &other = *entry.second;
      return other.width == run.width && other.whole == run.whole &&
             !other.ragged && !run.ragged &&
             llvm::equal(ArrayRef(fill).slice(other.first, other.width),
                         ArrayRef(fill).slice(run.first, run.width));
    });
    if (twin != end) {
      llvm::copy(of(values, *twin->second), of(values, run).begin());
      continue;
    }
    loaded.emplace(positions[run.first], &run);
    llvm::copy(loadRun(run.first, thread.toValue(run.whole), of(values, run),
                       isReadOnly),
               of(values, run).begin());
  }
  return {values.begin(), values.end()};
}

void GlobalAccess::store(const Registers &elements, const Predicate &isWriter) {
  for (Predicate &live : mask)
    live.intersect(isWriter);
  SmallVector<Value> values = thread.toValues(elements);
  SmallVector<Run> runs = findWidestRuns();
  for (const Run &run : runs)
    if (!run.whole.bounds.isNever())
      storeRun(run.first, thread.toValue(run.whole),
               ArrayRef(values).slice(run.first, run.width));
  if (Value cut = isCut(runs))
    thread.ifThen({{}, {cut}}, [&] {
      for (const Run &run : runs)
        for (size_t reg = run.first; run.ragged && reg < run.first + run.width;
             ++reg)
          storeRun(reg, isLiveInCutRun(run, reg), values[reg]);
    });
}
