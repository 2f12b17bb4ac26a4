// What the compiler made of a module, and why.

#ifndef RADDLE_TOOLS_DRIVER_EXPLAIN_H
#define RADDLE_TOOLS_DRIVER_EXPLAIN_H

#include "mlir/IR/BuiltinOps.h"
#include "raddle/Pipelines.h"

#include <map>
#include <vector>

namespace mlir::raddle {

struct Explanation {
  struct Fact {
    std::string label, text;
  };
  struct Buffer {
    std::string name, type;
  };
  /// A call of a kernel, or a copy, in host code.
  struct Step {
    /// A copy has no kernel.
    std::string function, kernel, place;
    /// What the step is made of, and why it holds no more.
    std::vector<Fact> origins = {};
    /// Positions in `buffers`.
    SmallVector<size_t> reads = {}, writes = {};
  };

  std::string arch;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Each kernel's memory, notes and launches. Equal steps share a kernel.
  std::map<std::string, std::vector<Fact>> kernels;
  /// The notes that belong to no kernel.
  std::vector<std::string> notes;

  void print(raw_ostream &os) const;
  /// As a Graphviz graph of kernels and buffers.
  void draw(raw_ostream &os) const;
};

/// Compiles the module, and consumes it. Failures are reported.
FailureOr<Explanation> explain(ModuleOp module, const CompileOptions &options);

} // namespace mlir::raddle

#endif // RADDLE_TOOLS_DRIVER_EXPLAIN_H
