#ifndef RADDLE_STAGES_INPUT_PASSES
#define RADDLE_STAGES_INPUT_PASSES

include "mlir/Pass/PassBase.td"

def UnwrapProgram : Pass<"raddle-unwrap-program", "ModuleOp"> {
  let summary = "Drop transform schedules, and give lone kernels a function that launches them";
  let dependentDialects = ["arith::ArithDialect", "func::FuncDialect"];
}

def AskMemorySpaces : Pass<"raddle-ask-memory-spaces", "ModuleOp"> {
  let summary = "Write down the spaces that the user's policy gives encodings and kernels' tensors";
  let dependentDialects = ["bufferization::BufferizationDialect", "gpu::GPUDialect"];
}

def InlineKernels : Pass<"raddle-inline-kernels", "ModuleOp"> {
  let summary = "Make each gpu.launch_func a gpu.launch, and dissolve the gpu.modules";
  let dependentDialects = [
    "func::FuncDialect", "memref::MemRefDialect", "scf::SCFDialect"];
}

def ConvertGpuOps : Pass<"raddle-convert-gpu-ops", "ModuleOp"> {
  let summary = "Spell the host's gpu ops with memrefs, and a kernel's ids with its arguments";
  let description = [{
    All work goes on one stream, so tokens and waits disappear. A workgroup or
    private buffer that stands in front of its kernel moves into it. A launch of
    one thread that holds tiles becomes an `scf.forall` over blocks.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "gpu::GPUDialect", "linalg::LinalgDialect",
    "memref::MemRefDialect", "scf::SCFDialect", "vector::VectorDialect"];
}

def CheckSource : Pass<"raddle-check-source", "ModuleOp"> {
  let summary = "Refuse foreign dialects and programs past a limit";
}

def SetTarget : Pass<"raddle-set-target", "ModuleOp"> {
  let summary = "Name the chip on the module, where every later pass reads it";
  let options = [
    Option<"arch", "arch", "std::string", "", "The chip, if not the module's">];
}

def ConvertIndexOps : Pass<"raddle-convert-index-ops"> {
  let summary = "Spell the index dialect as arith, and ceildiv without negation";
  let dependentDialects = ["arith::ArithDialect"];
}

def RecursionToLoops : Pass<"raddle-recursion-to-loops", "ModuleOp"> {
  let summary = "Give a recursion that device code calls a stack of its own";
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "gpu::GPUDialect",
    "memref::MemRefDialect"];
}

def StructureControlFlow : Pass<"raddle-structure-control-flow", "ModuleOp"> {
  let summary = "Rewrite branches, and affine loops around tensors, to scf";
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "memref::MemRefDialect",
    "scf::SCFDialect", "tensor::TensorDialect", "ub::UBDialect",
    "vector::VectorDialect"];
}

def FoldMasks : Pass<"raddle-fold-masks"> {
  let summary = "Fold vector.mask, and defuse what upstream folds wrongly";
  let description = [{
    Masks that are empty, all true or all false disappear. A transfer or a
    gather takes the mask as its operand, joined with its own. A reduction gets
    its identity in the lanes that are off, so where a mask is false the result
    is the accumulator. One over no dimension, or only unit ones, becomes
    elementwise. Only contractions keep their `vector.mask`.

    Afterwards `canonicalize` and upstream's lowerings keep the meaning.
  }];
  let dependentDialects = ["arith::ArithDialect", "vector::VectorDialect"];
}

def LowerTosa : Pass<"raddle-lower-tosa", "ModuleOp"> {
  let summary = "Lower TOSA to linalg, if the program has any";
  let dependentDialects = [
    "arith::ArithDialect", "index::IndexDialect", "linalg::LinalgDialect",
    "math::MathDialect", "ml_program::MLProgramDialect", "scf::SCFDialect",
    "tensor::TensorDialect"];
}

def DropSignedness : Pass<"raddle-drop-signedness", "ModuleOp"> {
  let summary = "Make all integers signless, and drop the casts between them";
}

def BuffersToTensors : Pass<"raddle-buffers-to-tensors", "ModuleOp"> {
  let summary = "Rewrite linalg on memrefs, and globals, to work on tensors";
  let description = [{
    Each op reads all its operands with `to_tensor` before it writes any result
    with `materialize_in_destination`, so an update in place sees old values.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "bufferization::BufferizationDialect",
    "memref::MemRefDialect", "scf::SCFDialect", "tensor::TensorDialect"];
}

def ForwardContents : Pass<"raddle-forward-contents", "ModuleOp"> {
  let summary = "Do not read back a tensor whose value is known, so that ops fuse";
  let dependentDialects = [
    "arith::ArithDialect", "bufferization::BufferizationDialect",
    "memref::MemRefDialect", "tensor::TensorDialect"];
}

def InlineCalls : Pass<"raddle-inline-calls", "ModuleOp"> {
  let summary = "Inline every call that is not part of a cycle";
  let dependentDialects = ["cf::ControlFlowDialect"];
}

def ConvertToGenerics : Pass<"raddle-convert-to-generics", "ModuleOp"> {
  let summary = "Spell whole-tensor work as linalg.generic, pads and reshapes";
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "linalg::LinalgDialect",
    "math::MathDialect", "scf::SCFDialect", "tensor::TensorDialect",
    "vector::VectorDialect"];
}

def ScalarizeCounters : Pass<"raddle-scalarize-counters", "ModuleOp"> {
  let summary = "Keep on the host the counters and conditions that are tensors of one element";
  let dependentDialects = [
    "arith::ArithDialect", "linalg::LinalgDialect", "tensor::TensorDialect"];
}

def CountLoops : Pass<"raddle-count-loops", "ModuleOp"> {
  let summary = "Rewrite an scf.while that counts up by one to an scf.for";
  let dependentDialects = ["arith::ArithDialect"];
}

def RaiseLoops : Pass<"raddle-raise-loops", "ModuleOp"> {
  let summary = "Turn nests of scalar loops into the maps, reductions and scans that they spell";
  let description = [{
    Each store, and each value that a loop carries, becomes one op on whole
    tensors. A nest stays as it is unless that keeps all its dependences.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "bufferization::BufferizationDialect",
    "gpu::GPUDialect", "linalg::LinalgDialect", "memref::MemRefDialect",
    "scf::SCFDialect", "tensor::TensorDialect", "vector::VectorDialect"];
}

def RaiseWindows : Pass<"raddle-raise-windows", "ModuleOp"> {
  let summary = "Turn a reduction over a padded window as long as its axis into a scan";
  let dependentDialects = [
    "arith::ArithDialect", "bufferization::BufferizationDialect",
    "gpu::GPUDialect", "memref::MemRefDialect", "scf::SCFDialect",
    "tensor::TensorDialect", "vector::VectorDialect"];
}

def FlattenBranches : Pass<"raddle-flatten-branches", "ModuleOp"> {
  let summary = "Replace each scf.if in a linalg body with a concat, or with selects";
  let dependentDialects = ["arith::ArithDialect", "tensor::TensorDialect"];
}

def ScalarizeScatters : Pass<"raddle-scalarize-scatters", "ModuleOp"> {
  let summary = "Spell a loop that inserts slices at places from memory with single elements";
  let description = [{
    Such a loop would launch kernels in each trip. With scalar code alone it
    becomes device code, where its trips run in parallel.
  }];
  let dependentDialects = ["arith::ArithDialect", "tensor::TensorDialect"];
}

def UpdateThroughViews : Pass<"raddle-update-through-views", "ModuleOp"> {
  let summary = "Move an update of a view that is then put back to the whole tensor";
  let dependentDialects = ["arith::ArithDialect", "tensor::TensorDialect"];
}

def SplitReductions : Pass<"raddle-split-reductions", "ModuleOp"> {
  let summary = "Rewrite reductions to ones that combine with a single op";
  let description = [{
    An argmax, whose accumulators depend on each other, becomes a chain of
    reductions that may each run in any order. Together they give what the
    sequential loop gives, also for ties, NaNs and signed zeros. Welford's mean
    and variance become two sums.
  }];
  let options = [Option<"keepsOrder", "keep-order", "bool", "false",
                        "Leave Welford's recurrence as it is">];
  let dependentDialects = ["arith::ArithDialect", "tensor::TensorDialect"];
}

def ResolveSizes : Pass<"raddle-resolve-sizes", "ModuleOp"> {
  let summary = "Compute sizes from those of arguments, and check what ops demand";
  let description = [{
    Checks each size, slice, index and divisor that is not proved safe. A check
    that the host can make for a whole nest of loops stands in front of the
    nest. Any other is a `cf.assert` before its op or, in a body that may fuse,
    the mark `raddle.checked` on the op.
  }];
  let dependentDialects = [
    "affine::AffineDialect", "arith::ArithDialect", "cf::ControlFlowDialect",
    "memref::MemRefDialect", "scf::SCFDialect", "tensor::TensorDialect",
    "vector::VectorDialect"];
}

def ExpandEffects : Pass<"raddle-expand-effects", "ModuleOp"> {
  let summary = "Rewrite a linalg op that stores from its body to loops";
  let dependentDialects = [
    "affine::AffineDialect", "memref::MemRefDialect", "scf::SCFDialect"];
}

def Simplify : Pass<"raddle-simplify", "ModuleOp"> {
  let summary = "Fold scalars, and drop dead ops, results and operands";
  let description = [{
    Stands in for `canonicalize`, which miscompiles some masked vector ops and
    loops, and copies large constants.
  }];
  let dependentDialects = ["arith::ArithDialect"];
}

def MarkRoundings : Pass<"raddle-mark-roundings", "ModuleOp"> {
  let summary = "Mark the quotients and products that must round as written";
}

def CheckSupported : Pass<"raddle-check-supported", "ModuleOp"> {
  let summary = "Refuse the ops, types and constants that no later stage takes";
}

def PrepareSparse : Pass<"raddle-prepare-sparse", "::mlir::ModuleOp"> {
  let summary = "Leave only the ops on sparse tensors that raddle-sparsify takes";
  let description = [{
    Elementwise ops become `linalg.generic`. An op with no sparse form gets
    conversions from and to dense around it.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

#endif // RADDLE_STAGES_INPUT_PASSES
