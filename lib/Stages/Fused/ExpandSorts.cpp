// A sort is a merge sort of items. An item is a key and the element's place, so
// no two are equal, and any order of merging is stable.
//
// 1. A group of threads sorts a tile of a row: each thread its own items, and
//    then they merge their runs through shared memory.
// 2. While a row has several runs, a launch merges them in pairs. Short runs,
//    as those of a top-k, are sorted again by tiles instead.
//
// Every run is cut to the items that are asked for. A merge is split among
// blocks and threads by a search along its diagonals (Odeh and others, "Merge
// Path", 2012).

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "raddle/Core/Builder/FlatBuffers.h"
#include "raddle/Core/Dialect/Ops.h"
#include "raddle/Core/Dialect/Remarks.h"
#include "raddle/Core/Dialect/UserSchedule.h"
#include "raddle/Core/Sparse/Code.h"
#include "raddle/Stages/Fused/Passes.h"

namespace mlir::raddle {
#define GEN_PASS_DEF_EXPANDSORTS
#include "raddle/Stages/Fused/Passes.h.inc"
} // namespace mlir::raddle

using namespace mlir;
using namespace mlir::raddle;

/// A thread's items. The number is odd, so that threads meet in no bank.
constexpr int64_t kItems = 9;
constexpr int64_t kMostThreads = 512;
constexpr int64_t kLeastThreads = 128;
constexpr int64_t kTile = kMostThreads * kItems;
constexpr int64_t kMergingThreads = 256;
/// A tile of longer runs would shorten a row less than merging them does.
constexpr int64_t kShortRun = kTile / 4;

namespace {
/// One word with the key above the place, or else a word for each. Words
/// compare as signed numbers.
using Item = Values;
using Reader = function_ref<Item(Num)>;

/// Sorted items, from `begin` to before `end`.
struct Run {
  Num begin, end;
};

/// One launch makes a run of every `span` of a row's `length` items.
struct Step {
  Num length, span;
  /// Where its runs go, and where those of the launch before are.
  Num to, from;
};

class Sorter {
public:
  Sorter(Code &b, SortOp op);
  Values run();

private:
  Num narrow(Value index) { return b.of(b.convert(index, b.getI32Type())); }
  Num widen(Value number) { return b.of(b.convert(number, b.getIndexType())); }
  Num integer(int64_t value, Type type) {
    return b.of(arith::ConstantOp::create(b, b.getIntegerAttr(type, value)));
  }
  Num getKey(Value element);
  Item loadElement(Num row, Num place);
  Item load(ValueRange lists, Num place);
  void store(const Item &item, ValueRange lists, Num place);
  Item chooseItem(Num condition, const Item &yes, const Item &no);
  Item orLast(Num isReal, const Item &item);
  Values allocate(OpFoldResult size, Attribute space = {});

  Num split(Reader read, Run left, Run right, Num diagonal);
  Values merge(ValueRange shared, Run left, Run right, Num diagonal);
  void share(ValueRange items, ValueRange shared, Num first);
  void launch(Num blocks, int64_t threads,
              function_ref<void(Num, Num, Values)> body);
  void write(const Step &step, const Item &item, Num row, Num run, Num place);
  void sortTiles(const Step &step, bool readsSource);
  void mergeRuns(const Step &step);

  Num countRuns(const Step &step) { return divideUp(step.length, step.span); }
  Num countKept(const Step &step) { return least(count, step.span); }
  /// What a row has left after the step.
  Num countItems(const Step &step) {
    Num full = countRuns(step) - 1;
    return full * countKept(step) +
           least(step.length - full * step.span, count);
  }

  Code &b;
  SortOp op;
  Num rows, length, count;
  SmallVector<Type, 2> words;
  /// Flat buffers. One that nothing reads is null.
  Value source, sorted, places;
  /// A list for each word, with room for two steps. Rows lie `pitch` apart.
  Values scratch;
  Num pitch;
};
} // namespace

Sorter::Sorter(Code &b, SortOp op)
    : b(b), op(op), count(b.of(op.getCount())), words{b.getI64Type()} {
  Type element = getElementTypeOrSelf(op.getSource());
  if (element.isIndex() || element.getIntOrFloatBitWidth() > 32)
    words.push_back(b.getI32Type());
}

//===----------------------------------------------------------------------===//
// Items
//===----------------------------------------------------------------------===//

/// A signed integer that is ordered as the element is to be.
Num Sorter::getKey(Value element) {
  unsigned bits = words.size() == 1 ? 32 : 64;
  Type type = b.getIntegerType(bits);
  Num highest = integer(llvm::maxIntN(bits), type);
  Num key;
  if (isa<FloatType>(element.getType())) {
    element = b.convert(element, bits == 32 ? Type(b.getF32Type())
                                            : Type(b.getF64Type()));
    Num own = b.of(arith::BitcastOp::create(b, type, element));
    Num size = own & highest;
    Num isNaN = b.of(
        arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, element, element));
    key =
        choose(isNaN, highest, choose(own < 0, integer(0, type) - size, size));
  } else if (op.getIsUnsigned()) {
    if (!element.getType().isIndex() && element.getType() != type)
      element = arith::ExtUIOp::create(b, type, element);
    key = b.of(b.convert(element, type)) + llvm::minIntN(bits);
  } else {
    key = b.of(b.convert(element, type));
  }
  return op.getDescending() ? integer(-1, type) - key : key;
}

Item Sorter::loadElement(Num row, Num place) {
  Num key =
      getKey(memref::LoadOp::create(b, source, (row * length + place).value));
  if (words.size() == 2)
    return {key, narrow(place)};
  return {b.of(b.convert(key, words[0])) << 32 | b.convert(place, words[0])};
}

Item Sorter::load(ValueRange lists, Num place) {
  return llvm::map_to_vector<6>(lists, [&](Value list) -> Value {
    return memref::LoadOp::create(b, list, widen(place).value);
  });
}

void Sorter::store(const Item &item, ValueRange lists, Num place) {
  for (auto [word, list] : llvm::zip_equal(item, lists))
    memref::StoreOp::create(b, word, list, widen(place).value);
}

Item Sorter::chooseItem(Num condition, const Item &yes, const Item &no) {
  Item chosen;
  for (auto [one, other] : llvm::zip_equal(yes, no))
    chosen.push_back(choose(condition, one, other));
  return chosen;
}

/// What fills a tile up comes after every element.
Item Sorter::orLast(Num isReal, const Item &item) {
  Item last;
  for (Type word : words)
    last.push_back(integer(llvm::maxIntN(word.getIntOrFloatBitWidth()), word));
  return chooseItem(isReal, item, last);
}

Values Sorter::allocate(OpFoldResult size, Attribute space) {
  return llvm::map_to_vector<6>(words, [&](Type word) -> Value {
    return memref::AllocOp::create(b, ArrayRef(size), word, space);
  });
}

//===----------------------------------------------------------------------===//
// Merging
//===----------------------------------------------------------------------===//

/// How many of the merge's first `diagonal` items come from the left.
Num Sorter::split(Reader read, Run left, Run right, Num diagonal) {
  return b.search(greatest(diagonal - (right.end - right.begin), 0),
                  least(diagonal, left.end - left.begin), [&](Num taken) {
                    return b.precedes(read(left.begin + taken),
                                      read(right.begin + diagonal - taken - 1));
                  });
}

/// The words of a thread's items, from the merge's `diagonal` on.
Values Sorter::merge(ValueRange shared, Run left, Run right, Num diagonal) {
  auto read = [&](Num place) { return load(shared, place); };
  auto fetch = [&](Num place, Num end) {
    return orLast(place < end, read(least(place, right.end - 1)));
  };
  Num taken = split(read, left, right, diagonal);
  Num atLeft = left.begin + taken, atRight = right.begin + diagonal - taken;
  Item ofLeft = fetch(atLeft, left.end), ofRight = fetch(atRight, right.end);
  Values items;
  for (int64_t number = 0; number < kItems; ++number) {
    Num isRight = b.precedes(ofRight, ofLeft);
    items.append(chooseItem(isRight, ofRight, ofLeft));
    Num place = choose(isRight, atRight, atLeft) + 1;
    Item next = fetch(place, choose(isRight, right.end, left.end));
    atLeft = choose(isRight, atLeft, place);
    atRight = choose(isRight, place, atRight);
    ofLeft = chooseItem(isRight, ofLeft, next);
    ofRight = chooseItem(isRight, next, ofRight);
  }
  return items;
}

/// Puts each thread's items in shared memory, once all have read the old ones.
void Sorter::share(ValueRange items, ValueRange shared, Num first) {
  gpu::BarrierOp::create(b);
  for (int64_t number : llvm::seq(kItems))
    store(items.slice(number * words.size(), words.size()), shared,
          first + number);
  gpu::BarrierOp::create(b);
}

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

/// The body takes the block, the thread, and room for all threads' items.
void Sorter::launch(Num blocks, int64_t threads,
                    function_ref<void(Num, Num, Values)> body) {
  Value one = b.index(1);
  auto kernel = gpu::LaunchOp::create(b, blocks.value, one, one,
                                      b.index(threads).value, one, one);
  kernel->setAttr(kUncheckedAttr, b.getUnitAttr());
  kernel->setAttr(kNoteAttr, b.getStringAttr("it is a step of a sort"));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&kernel.getBody().front());
  body(
      b.of(kernel.getBlockIds().x), b.of(kernel.getThreadIds().x),
      allocate(b.getIndexAttr(threads * kItems),
               b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup)));
  gpu::TerminatorOp::create(b);
}

/// The last step reads each element again, since a key has not all its bits.
void Sorter::write(const Step &step, const Item &item, Num row, Num run,
                   Num place) {
  auto writeResults = [&] {
    Num origin = widen(b.convert(item.back(), b.getI32Type()));
    if (places)
      store({b.convert(origin, getElementTypeOrSelf(places))}, places,
            row * count + place);
    if (sorted)
      store(load(source, row * length + origin), sorted, row * count + place);
  };
  b.when(step.length <= step.span, writeResults, [&] {
    store(item, scratch, step.to + row * pitch + run * countKept(step) + place);
  });
}

void Sorter::sortTiles(const Step &step, bool readsSource) {
  // Short rows share a block, and each has as few threads as hold it.
  Num group = b.index(1);
  for (int64_t size = 1; size < kMostThreads; size *= 2)
    group = choose(step.length > size * kItems, b.index(2 * size), group);
  int64_t threads =
      std::max(group.getConstant().value_or(kMostThreads), kLeastThreads);
  Num tiles = countRuns(step);
  auto body = [&](Num block, Num thread, const Values &shared) {
    Num rank = thread & (group - 1);
    Num number = (block * threads + thread) / group;
    Num row = least(number / tiles, rows - 1), tile = number % tiles;
    Num first = tile * kTile;
    SmallVector<Item> own;
    for (int64_t item : llvm::seq(kItems)) {
      Num wanted = first + group * item + rank;
      Num place = least(wanted, step.length - 1);
      own.push_back(
          orLast(wanted < step.length,
                 readsSource ? loadElement(row, place)
                             : load(scratch, step.from + row * pitch + place)));
    }
    for (int64_t round : llvm::seq(kItems))
      for (int64_t low = round % 2; low + 1 < kItems; low += 2) {
        Num swaps = b.precedes(own[low + 1], own[low]);
        std::tie(own[low], own[low + 1]) =
            std::pair(chooseItem(swaps, own[low + 1], own[low]),
                      chooseItem(swaps, own[low], own[low + 1]));
      }
    Values items;
    for (const Item &item : own)
      items.append(item);
    Num slot = narrow(thread) * kItems, wanted = narrow(count);
    share(items, shared, slot);

    // In each round, the runs of `width` threads are merged in pairs.
    auto mergePairs = [&](Values state) -> Values {
      Num width = b.of(state[0]);
      Num diagonal = (narrow(thread) & (width * 2 - 1)) * kItems;
      Num left = slot - diagonal, right = left + width * kItems;
      Num kept = least(width * kItems, wanted);
      share(b.branch(
                diagonal < wanted,
                [&] {
                  return merge(shared, {left, left + kept},
                               {right, right + kept}, diagonal);
                },
                [&] { return items; }),
            shared, slot);
      return {width * 2};
    };
    b.loopWhile(
        narrow(b.index(1)).value,
        [&](Values state) { return b.of(state[0]) < narrow(group); },
        mergePairs);

    Num end = choose(number < rows * tiles, least(step.length - first, count),
                     b.index(0));
    for (int64_t item : llvm::seq(kItems)) {
      Num place = group * item + rank;
      b.when(place < end, [&] {
        write(step, load(shared, (thread - rank) * kItems + place), row, tile,
              place);
      });
    }
  };
  launch(divideUp(rows * tiles * group, threads), threads, body);
}

void Sorter::mergeRuns(const Step &step) {
  constexpr int64_t kShare = kMergingThreads * kItems;
  Num pairs = countRuns(step), parts = divideUp(countKept(step), kShare);
  auto body = [&](Num block, Num thread, const Values &shared) {
    Values at = b.delinearize(block, {rows, pairs, parts});
    Num row = b.of(at[0]), pair = b.of(at[1]);
    auto read = [&](Num place) {
      return load(scratch, step.from + row * pitch + place);
    };
    Num begin = pair * step.span;
    Run left{begin, least(begin + step.span / 2, step.length)};
    Run right{left.end, least(begin + step.span, step.length)};
    Num total = least(right.end - begin, count);
    Num first = least(b.of(at[2]) * kShare, total);
    Num size = least(total - first, kShare);
    b.when(size > 0, [&] {
      Num skipped = split(read, left, right, first);
      Num ofLeft = split(read, left, right, first + size) - skipped;
      for (int64_t item : llvm::seq(kItems)) {
        Num slot = thread + item * kMergingThreads;
        Num own = least(slot, size - 1);
        store(read(choose(own < ofLeft, left.begin + skipped + own,
                          right.begin + first - skipped + own - ofLeft)),
              shared, slot);
      }
      gpu::BarrierOp::create(b);
      Num slot = narrow(thread) * kItems;
      share(merge(shared, {narrow(b.index(0)), narrow(ofLeft)},
                  {narrow(ofLeft), narrow(size)}, least(slot, narrow(size))),
            shared, slot);
      for (int64_t item : llvm::seq(kItems)) {
        Num place = thread + item * kMergingThreads;
        b.when(place < size, [&] {
          write(step, load(shared, place), row, pair, first + place);
        });
      }
    });
  };
  launch(rows * pairs * parts, kMergingThreads, body);
}

Values Sorter::run() {
  bool isEmpty = llvm::is_contained(op.getSorted().getType().getShape(), 0);
  Values sizes = b.getSizes(op.getSource());
  length = b.of(sizes.pop_back_val());
  rows = b.product(sizes);
  sizes.push_back(count);
  source = flattenTensor(b, op.getSource());
  Values buffers;
  for (Value result : op.getResults()) {
    auto type = cast<RankedTensorType>(result.getType());
    Values dynamic;
    for (auto [dim, size] : llvm::enumerate(sizes))
      if (type.isDynamicDim(dim))
        dynamic.push_back(size);
    buffers.push_back(memref::AllocOp::create(
        b, MemRefType::get(type.getShape(), type.getElementType()), dynamic));
    if (!result.use_empty() && !isEmpty)
      (result == op.getSorted() ? sorted : places) =
          flattenBuffer(b, buffers.back());
  }

  b.when((isEmpty ? b.index(0) : rows * count) > 0, [&] {
    Step step{length, b.index(kTile), b.index(0), b.index(0)};
    pitch = countItems(step);
    Num half = choose(length > kTile, rows * pitch, b.index(0));
    if (half.getConstant() != 0)
      scratch = allocate((half * 2).value);
    sortTiles(step, /*readsSource=*/true);
    if (scratch.empty())
      return;
    // The state is the step before.
    auto recall = [&](const Values &state) {
      return Step{b.of(state[0]), b.of(state[1]), b.of(state[2]), {}};
    };
    auto takeStep = [&](const Values &state) -> Values {
      Step last = recall(state);
      Num isShort = count <= kShortRun;
      Step next{countItems(last),
                choose(isShort, b.index(kTile), countKept(last) * 2),
                half - last.to, last.to};
      b.when(
          isShort, [&] { sortTiles(next, /*readsSource=*/false); },
          [&] { mergeRuns(next); });
      return {next.length, next.span, next.to};
    };
    b.loopWhile(
        {step.length, step.span, step.to},
        [&](const Values &state) { return countRuns(recall(state)) > 1; },
        takeStep);
  });

  Values results;
  for (auto [type, buffer] : llvm::zip(op->getResultTypes(), buffers))
    results.push_back(
        bufferization::ToTensorOp::create(b, type, buffer, /*restrict=*/true));
  return results;
}

namespace {
struct ExpandSorts : raddle::impl::ExpandSortsBase<ExpandSorts> {
  void runOnOperation() override {
    getOperation()->walk([](SortOp op) {
      Code b(op);
      op.replaceAllUsesWith(Sorter(b, op).run());
      op.erase();
    });
  }
};
} // namespace
