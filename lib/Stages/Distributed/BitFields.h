// What is known about small integers that shifts and masks take out of words.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_BITFIELDS_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_BITFIELDS_H

#include "mlir/IR/Value.h"
#include "raddle/Core/Index/Poly.h"

namespace mlir::raddle {

/// `bits` bits of `word >> shift`, from number `first` on, and extended.
struct BitField {
  /// An integer of at most 32 bits, or an `f8`.
  Value word;
  /// Null for none.
  Value shift = {};
  /// Whether the word's sign comes in from above.
  bool isArithmetic = false;
  int64_t first = 0, bits;
  bool isSigned = false;

  /// Of a value that is read as signed or not. Every value is a field of
  /// itself.
  static BitField of(Value value, bool isSigned);
};

/// Of an integer that is a field of up to 8 bits, or a sum or a difference of
/// two that does not wrap. Else nothing.
std::optional<Interval> findSmallRange(Value value, bool isSigned);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_BITFIELDS_H
