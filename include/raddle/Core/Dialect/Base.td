// The dialect, and what all of its ops share.

#ifndef RADDLE_CORE_DIALECT_BASE
#define RADDLE_CORE_DIALECT_BASE

include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.td"
include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Raddle_Dialect : Dialect {
  let name = "raddle";
  let cppNamespace = "::mlir::raddle";
  let summary = "What Raddle's stages need to say and upstream cannot";
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = "void registerOps();";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}

class Raddle_Op<string mnemonic, list<Trait> traits = []>
    : Op<Raddle_Dialect, mnemonic, traits>;

defvar Raddle_Bufferizable = DeclareOpInterfaceMethods<BufferizableOpInterface,
    ["bufferize", "bufferizesToMemoryRead", "bufferizesToMemoryWrite",
     "getAliasingValues"]>;

def Raddle_Tile : FixedVectorOfNonZeroRankOf<[AnyType]>;
def Raddle_Matrix : FixedVectorOfRank<[2]>;
def Raddle_SharedTile : AnyTypeOf<[2DTensorOf<[AnyType]>, MemRefRankOf<[AnyType], [2]>]>;
def Raddle_Queue : MemRefRankOf<[I64], [2]>;

#endif // RADDLE_CORE_DIALECT_BASE
