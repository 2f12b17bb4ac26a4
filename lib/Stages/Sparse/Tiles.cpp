#include "Tiles.h"

using namespace mlir;
using namespace mlir::raddle;

/// The tails of this many tiles are also kept as one sum, for very long rows.
constexpr int64_t kGroup = 64;
/// In shared memory, every so many terms have a sum, and so do as many sums.
constexpr int64_t kFan = 8;

Tiles::Tiles(Code &b, Rows rows, int64_t length)
    : b(b), rows(rows), length(length), items(rows.count + rows.entries),
      count(divideUp(items, length)) {
  firstRows = b.tabulate(count + 1, [&](Num tile) -> Values {
    return {b.search(b.index(0), rows.count, [&](Num row) {
      return rows.getStart(row + 1) + row < tile * length;
    })};
  })[0];
}

Tiles::Tile Tiles::getTile(Num number) {
  Num firstRow = b.at(firstRows, number);
  Num lastRow = b.at(firstRows, number + 1);
  return {number, firstRow, lastRow, (number * length) - firstRow,
          least((number + 1) * length, items) - lastRow};
}

std::pair<Num, Num> Tiles::getEntries(const Tile &tile, Num row) {
  return {greatest(rows.getStart(row), tile.firstEntry),
          choose(row < tile.lastRow,
                 rows.getStart(least(row + 1, tile.lastRow)), tile.endEntry)};
}

/// The tails come first, then the heads, then the groups' sums.
Value Tiles::allocateParts(Kernel &kernel, const RowSums &sums) {
  return kernel.allocate(((count * 2) + (count / kGroup)) * sums.workers *
                             sums.width,
                         sums.identity.getType());
}

static Values locate(const RowSums &sums, Num part, Num worker) {
  return {((part * sums.workers) + worker) * sums.width};
}

void Tiles::deliver(Kernel &kernel, const RowSums &sums, Value parts,
                    const Tile &tile, Num row, Num worker, Values values) {
  Num isTail = equal(row, tile.lastRow);
  b.when(
      isTail | equal(row, tile.firstRow),
      [&] {
        Num part = choose(isTail, tile.number, tile.number + count);
        kernel.store(values, parts, locate(sums, part, worker));
      },
      [&] { sums.finish(row, worker, values); });
}

static Values combine(const RowSums &sums, Values lhs, const Values &rhs) {
  for (auto [sum, term] : llvm::zip_equal(lhs, rhs))
    sum = sums.combine(sum, term);
  return lhs;
}

namespace {
/// Sums of aligned stretches of `span` terms, and where that of a term lies.
struct Shortcut {
  int64_t span;
  function_ref<Num(Num)> getSlot;
};
} // namespace

/// Folds the terms from `first` to `end`, each time by the longest shortcut
/// that fits. The first one is for a single term.
static Values foldRange(Code &b, const RowSums &sums, Num first, Num end,
                        ArrayRef<Shortcut> shortcuts,
                        function_ref<Values(Num)> load) {
  Values state(sums.width, sums.identity);
  state.push_back(first);
  state = b.loopWhile(
      state, [&](Values now) { return b.of(now.back()) < end; },
      [&](Values now) {
        Num term = b.of(now.pop_back_val());
        Num next = term + 1;
        Num slot = shortcuts.front().getSlot(term);
        for (const Shortcut &shortcut : shortcuts.drop_front()) {
          Num after = term + shortcut.span;
          Num fits = equal(term & (shortcut.span - 1), 0) & (after <= end);
          next = choose(fits, after, next);
          slot = choose(fits, shortcut.getSlot(term), slot);
        }
        now = combine(sums, now, load(slot));
        now.push_back(next);
        return now;
      });
  state.pop_back();
  return state;
}

void Tiles::joinParts(Kernel &kernel, const RowSums &sums, Value parts) {
  auto load = [&](Num part, Num worker) {
    return kernel.load(parts, locate(sums, part, worker), sums.width);
  };
  auto getTail = [](Num tile) { return tile; };
  auto getGroup = [&](Num tile) { return (tile / kGroup) + (count * 2); };
  kernel.launchThreads((count / kGroup) * sums.workers, [&](Num thread) {
    Num first = (thread / sums.workers) * kGroup;
    Num worker = thread % sums.workers;
    Values total =
        b.loop(first, first + kGroup, kFan, Values(sums.width, sums.identity),
               [&](Num tile, Values sum) {
                 for (int64_t step = 0; step < kFan; ++step)
                   sum = combine(sums, sum, load(tile + step, worker));
                 return sum;
               });
    kernel.store(total, parts, locate(sums, getGroup(first), worker));
  });
  kernel.launchThreads(count * sums.workers, [&](Num thread) {
    Tile tile = getTile(thread / sums.workers);
    Num worker = thread % sums.workers;
    b.when(tile.firstRow < tile.lastRow, [&] {
      Num began = (rows.getStart(tile.firstRow) + tile.firstRow) / length;
      Values tails = foldRange(b, sums, began, tile.number,
                               {{1, getTail}, {kGroup, getGroup}},
                               [&](Num part) { return load(part, worker); });
      sums.finish(tile.firstRow, worker,
                  combine(sums, tails, load(tile.number + count, worker)));
    });
  });
}

void Tiles::launchWalkers(Kernel &kernel, const RowSums &sums,
                          function_ref<Values(Num, Num, Num, Num)> fold) {
  Value parts = allocateParts(kernel, sums);
  kernel.launchThreads(count * sums.workers, [&](Num thread) {
    Tile tile = getTile(thread / sums.workers);
    Num worker = thread % sums.workers;
    b.loop(tile.firstRow, tile.lastRow + 1, 1, tile.firstEntry.value,
           [&](Num row, Values first) -> Values {
             Num end = getEntries(tile, row).second;
             deliver(kernel, sums, parts, tile, row, worker,
                     fold(row, worker, b.of(first[0]), end));
             return {end};
           });
  });
  joinParts(kernel, sums, parts);
}

void Tiles::launchStaged(Kernel &kernel, const RowSums &sums,
                         function_ref<Value(Num, Num)> getTerm) {
  static_assert(kStagedLength == kFan * kBlockThreads);
  // A stretch's sum follows its terms, which also spreads them over the banks.
  auto getSlot = [](Num term) { return term + (term / kFan); };
  auto getStretch = [&](Num term) { return getSlot(term) + kFan; };
  constexpr int64_t firstTop = kStagedLength + kBlockThreads;
  auto getTop = [](Num term) { return (term / (kFan * kFan)) + firstTop; };

  Value parts = allocateParts(kernel, sums);
  kernel.launchBlocks(count, [&](Num block, Num thread) {
    Value staged = kernel.allocateShared(firstTop + (kBlockThreads / kFan),
                                         sums.identity.getType());
    auto narrow = [&](Num index) { return b.resize(index, b.getI32Type()); };
    auto widen = [&](Num word) { return b.resize(word, b.getIndexType()); };
    auto load = [&](Num slot) {
      return kernel.load(staged, widen(slot).value, 1);
    };
    auto store = [&](ValueRange sum, Num slot) {
      kernel.store(sum, staged, widen(slot).value);
    };
    auto sumUp = [&](Num first, int64_t gap, Num slot) {
      Values sum = load(first);
      for (int64_t step = 1; step < kFan; ++step)
        sum = combine(sums, sum, load(first + (step * gap)));
      store(sum, slot);
    };

    Tile tile = getTile(block);
    Num local = narrow(thread);
    b.when(tile.firstEntry < tile.endEntry, [&] {
      // Past the end the last entry repeats, so that no load waits for a
      // branch.
      Num last = narrow(tile.endEntry - tile.firstEntry) - 1;
      Values terms;
      for (int64_t first = 0; first < kStagedLength; first += kBlockThreads) {
        Num entry = tile.firstEntry + widen(least(local + first, last));
        Num row = b.search(tile.firstRow, tile.lastRow, [&](Num other) {
          return rows.getStart(other + 1) <= entry;
        });
        terms.push_back(getTerm(row, entry));
      }
      for (auto [step, term] : llvm::enumerate(terms))
        store(term, getSlot(local) + (step * (firstTop / kFan)));
      kernel.synchronize();
      sumUp(local * (kFan + 1), 1, (local * (kFan + 1)) + kFan);
      kernel.synchronize();
      b.when(local < kBlockThreads / kFan, [&] {
        sumUp(getStretch(local * (kFan * kFan)), kFan + 1, local + firstTop);
      });
      kernel.synchronize();
    });
    b.loop(tile.firstRow + thread, tile.lastRow + 1, kBlockThreads, {},
           [&](Num row, const Values &) -> Values {
             auto [first, end] = getEntries(tile, row);
             deliver(
                 kernel, sums, parts, tile, row, b.index(0),
                 foldRange(
                     b, sums, narrow(first - tile.firstEntry),
                     narrow(end - tile.firstEntry),
                     {{1, getSlot}, {kFan, getStretch}, {kFan * kFan, getTop}},
                     load));
             return {};
           });
  });
  joinParts(kernel, sums, parts);
}
