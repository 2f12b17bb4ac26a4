#ifndef RADDLE_STAGES_SCHEDULED_PASSES
#define RADDLE_STAGES_SCHEDULED_PASSES

include "mlir/Pass/PassBase.td"

def ChooseSchedules : Pass<"raddle-choose-schedules", "::mlir::ModuleOp"> {
  let summary = "Attaches a schedule to each kernel that has none";
  let description = [{
    Where the best schedule depends on dynamic sizes, the kernel is cloned into
    variants, and its own body becomes the host code that picks one.
  }];
  let options = [
    Option<"allowTF32", "tf32", "bool", "false",
           "Allow TF32 in f32 contractions">];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::raddle::RaddleDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

#endif // RADDLE_STAGES_SCHEDULED_PASSES
