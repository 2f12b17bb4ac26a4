// What a loop leaves in the arrays that it carries, with no counter in it.
//
// Either each element belongs to one trip, whose number is then a quotient of
// its coordinates, or all trips update it in turn, which is a fold.

#ifndef RADDLE_LIB_STAGES_RAISED_LOOPS_H
#define RADDLE_LIB_STAGES_RAISED_LOOPS_H

#include "Term.h"

namespace mlir::raddle {

struct CarriedArray {
  /// The body reads what earlier trips left under this.
  Poly label;
  Array start;
  /// An element after one trip. closeLoop makes it that after the last.
  const Term *element;
};

struct Loop {
  /// Goes from 0 to below `trips`.
  Poly counter, trips;
  bool isParallel;
};

/// Gives, for each coordinate along which the trips step, how far.
std::map<AtomId, int64_t> closeLoop(Terms &terms, const Loop &loop,
                                    MutableArrayRef<CarriedArray> arrays);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_RAISED_LOOPS_H
