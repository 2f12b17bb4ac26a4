#ifndef RADDLE_STAGES_DISTRIBUTED_PASSES
#define RADDLE_STAGES_DISTRIBUTED_PASSES

include "mlir/Pass/PassBase.td"

def AssignLayouts : Pass<"raddle-assign-layouts"> {
  let summary = "Gives each tile of a gpu.launch its layout";
  let description = [{
    An op that gives tiles gets a `raddle.layout`, and a loop, a branch or a
    wait keeps those of its operands. Anchors go. A cheap op is cloned for each
    layout that needs it, and any other is followed by `raddle.convert_layout`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::raddle::RaddleDialect",
    "::mlir::ub::UBDialect"];
}

def DistributeTiles : Pass<"raddle-distribute-tiles"> {
  let summary = "Rewrites the tiles of each gpu.launch to one thread's values";
  let description = [{
    Takes tiles with layouts. Plans shared memory, places barriers and sets the
    launch's shared size. Afterwards a launch uses no memref, only pointers.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::complex::ComplexDialect", "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::raddle::RaddleDialect", "::mlir::scf::SCFDialect",
    "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect"];
}

def RecordFailures : Pass<"raddle-record-failures"> {
  let summary = "Makes a kernel's assertions record their failure, and not trap";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::raddle::RaddleDialect"];
}

#endif // RADDLE_STAGES_DISTRIBUTED_PASSES
