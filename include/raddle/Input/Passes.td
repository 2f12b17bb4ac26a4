#ifndef RADDLE_INPUT_PASSES
#define RADDLE_INPUT_PASSES

include "mlir/Pass/PassBase.td"

def CheckSource : Pass<"raddle-check-source", "ModuleOp"> {
  let summary = "Refuse foreign dialects and programs past a limit";
}

def InlineCalls : Pass<"raddle-inline-calls", "ModuleOp"> {
  let summary = "Inline every call that is not part of a cycle";
  let dependentDialects = ["cf::ControlFlowDialect"];
}

def ConvertToGenerics : Pass<"raddle-convert-to-generics", "ModuleOp"> {
  let summary = "Spell whole-tensor work as linalg.generic, pads and reshapes";
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "linalg::LinalgDialect",
    "math::MathDialect", "scf::SCFDialect", "tensor::TensorDialect"];
}

def SplitReductions : Pass<"raddle-split-reductions", "ModuleOp"> {
  let summary = "Rewrite reductions to ones that combine with a single op";
  let description = [{
    An argmax, whose accumulators depend on each other, becomes a chain of
    reductions that may each run in any order. Together they give what the
    sequential loop gives, also for ties, NaNs and signed zeros.
  }];
  let dependentDialects = ["arith::ArithDialect", "tensor::TensorDialect"];
}

def ResolveSizes : Pass<"raddle-resolve-sizes", "ModuleOp"> {
  let summary = "Compute sizes from those of arguments, and assert that they fit";
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "memref::MemRefDialect",
    "tensor::TensorDialect"];
}

def Simplify : Pass<"raddle-simplify", "ModuleOp"> {
  let summary = "Fold scalars, and drop dead ops, results and operands";
  let description = [{
    Stands in for `canonicalize`, which miscompiles some masked vector ops and
    loops, and copies large constants.
  }];
  let dependentDialects = ["arith::ArithDialect"];
}

def CheckSupported : Pass<"raddle-check-supported", "ModuleOp"> {
  let summary = "Refuse the ops, types and constants that no later stage takes";
}

#endif // RADDLE_INPUT_PASSES
