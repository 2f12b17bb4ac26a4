// What the stages tell `raddle explain` about their decisions.

#ifndef RADDLE_CORE_DIALECT_REMARKS_H
#define RADDLE_CORE_DIALECT_REMARKS_H

#include "mlir/IR/Remarks.h"

namespace mlir::raddle {

/// Free text on a kernel, or on an op that becomes part of one.
constexpr StringLiteral kNoteAttr = "raddle.note";

/// A remark's name. Each `Call` of a kernel opens a list of the others.
namespace fusion_remark {
constexpr StringLiteral kCall = "call";
constexpr StringLiteral kFused = "fused";
/// Names an earlier call, whose kernel now has some of this one's blocks.
constexpr StringLiteral kMerged = "merged";
constexpr StringLiteral kStopped = "stopped";
constexpr StringLiteral kPlain = "plain";
constexpr StringLiteral kNote = "note";
} // namespace fusion_remark

/// Costs nothing unless the context has enabled remarks.
inline void remarkOnFusion(StringRef name, Location loc, StringRef text) {
  remark::analysis(loc, remark::RemarkOpts::name(name).category("fusion"))
      << text;
}

} // namespace mlir::raddle

#endif // RADDLE_CORE_DIALECT_REMARKS_H
