// Shares the rows of a sparse reduction evenly, however long they are.
//
// The entries and the ends of the rows make one sequence, which is cut into
// tiles of equal length (a "merge path"):
//
//     e e | e e e e e e e e e | | e |       four rows, of 2, 9, 0 and 1 entries
//     [tile 0][tile 1][tile 2][tile 3]
//
// A tile finishes the rows that end in it, except the first, which may have
// begun earlier. That row's part is the tile's head, and the part of the row
// that is still open is its tail. A last launch gives each head the tails
// before it, in order, so the result does not depend on timing.

#ifndef RADDLE_LIB_STAGES_SPARSE_TILES_H
#define RADDLE_LIB_STAGES_SPARSE_TILES_H

#include "Kernel.h"

namespace mlir::raddle {

struct Rows {
  Num count, entries;
  /// The first entry of a row. It also takes `count`.
  std::function<Num(Num)> getStart;
};

/// What is summed. Each row has `workers` threads, with `width` sums each.
struct RowSums {
  Num workers;
  int64_t width;
  Value identity;
  function_ref<Value(Value, Value)> combine;
  /// Stores a whole row's sums, given the row and the worker.
  function_ref<void(Num, Num, Values)> finish;
};

class Tiles {
public:
  /// The length of the tiles that `launchStaged` takes.
  static constexpr int64_t kStagedLength = 1024;

  /// Finds where each tile begins, which depends only on the pattern.
  Tiles(Code &b, Rows rows, int64_t length);

  /// For one sum in each row. A block loads a tile's terms side by side into
  /// shared memory, and then each thread folds one row.
  void launchStaged(Kernel &kernel, const RowSums &sums,
                    function_ref<Value(Num row, Num entry)> getTerm);
  /// For many sums in each row. Each worker walks through its whole tile.
  void launchWalkers(
      Kernel &kernel, const RowSums &sums,
      function_ref<Values(Num row, Num worker, Num first, Num end)> fold);

private:
  struct Tile {
    Num number, firstRow, lastRow, firstEntry, endEntry;
  };
  Tile getTile(Num number);
  std::pair<Num, Num> getEntries(const Tile &tile, Num row);
  Value allocateParts(Kernel &kernel, const RowSums &sums);
  void deliver(Kernel &kernel, const RowSums &sums, Value parts,
               const Tile &tile, Num row, Num worker, Values values);
  void joinParts(Kernel &kernel, const RowSums &sums, Value parts);

  Code &b;
  Rows rows;
  int64_t length;
  Num items, count;
  /// For each tile and one more, the rows that ended before it.
  Value firstRows;
};

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_SPARSE_TILES_H
