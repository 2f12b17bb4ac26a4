// What to tell a user whose program is in another dialect, or in the syntax of
// an older MLIR.

#include "Source.h"

#include "llvm/Support/JSON.h"
#include "llvm/Support/Regex.h"

using namespace mlir;

namespace {
struct Hint {
  /// A regular expression.
  StringLiteral pattern;
  StringLiteral text;
};
} // namespace

/// By the name of an op.
constexpr Hint kForeignOps[] = {
    {"^(stablehlo|chlo|vhlo)\\.",
     "stablehlo-opt --stablehlo-legalize-to-linalg (after "
     "--chlo-legalize-to-stablehlo for chlo ops)"},
    {"^mhlo\\.", "mlir-hlo-opt --hlo-legalize-to-linalg"},
    {"^torch(_c)?\\.",
     "torch-mlir-opt --torch-backend-to-linalg-on-tensors-backend-pipeline, or "
     "export with output_type=\"linalg-on-tensors\""},
    {"^tm_tensor\\.", "torch-mlir, by decomposing this op before the export"},
    {"^onnx\\.", "torch-mlir-import-onnx and torch-mlir-opt"},
    {"^(tf|tfl)\\.", "TensorFlow's converters to TOSA or StableHLO"},
};

/// By the name of an op.
constexpr Hint kRemovedOps[] = {
    {"^linalg\\.init_tensor$", "write tensor.empty"},
    {"^linalg\\.pad_tensor$", "write tensor.pad"},
    {"^linalg\\.tensor_(collapse_shape|expand_shape|reshape)$",
     "write tensor.collapse_shape or tensor.expand_shape"},
    {"^linalg\\.indexed_generic$", "write linalg.generic with linalg.index"},
    {"^linalg\\.elemwise_(unary|binary)$", "write linalg.elementwise"},
    {"^linalg\\.(batch_)?matmul_transpose_[ab]$",
     "give linalg.matmul or linalg.batch_matmul indexing_maps"},
    {"^linalg\\.matmul_unsigned$",
     "give linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}"},
    {"^tensor\\.(un)?pack$", "write linalg.pack or linalg.unpack"},
    {"^bufferization\\.to_memref$", "write bufferization.to_buffer"},
    {"^memref\\.(tensor_load|tensor_store|buffer_cast)$",
     "write bufferization.to_tensor, materialize_in_destination or to_buffer"},
    {"^arith\\.(max|min)f$", "write arith.maximumf or arith.minimumf"},
    {"^math\\.abs$", "write math.absf"},
    {"^vector\\.splat$", "write vector.broadcast"},
    {"^vector\\.(extract|insert)element$",
     "write vector.extract or vector.insert"},
    {"^scf\\.foreach_thread$", "write scf.forall"},
    {"^tosa\\.(div|int_div)$", "write tosa.intdiv"},
    {"^(builtin\\.)?func$", "write func.func"},
    {"^(std\\..*|constant|select|dim|alloc|load|store|br|cond_br|index_cast|"
     "(add|sub|mul|cmp)[if]|divf)$",
     "each op now names its dialect, as in arith.addf or memref.load"},
};

/// By the line that failed to parse.
constexpr Hint kChangedSyntax[] = {
    {"\\.expand_shape [^:]*\\]\\] *:", "expand_shape needs an output_shape"},
    {"bufferization\\.to_(tensor|buffer) [^:]*: *memref<[^ ]*> *$",
     "write both types, as in ': memref<4xf32> to tensor<4xf32>'"},
    {"vector\\.extract [^:]*: *vector<[^ ]*> *$",
     "write both types, as in ': f32 from vector<4xf32>'"},
    {"linalg\\.(fill|copy)\\(", "write the operands in ins(...) outs(...)"},
    {"!llvm\\.ptr<[^0-9]", "pointers have no element type; write !llvm.ptr"},
    {"opaque<\"", "opaque<...> constants are now dense_resource<...>"},
    {"memref<[^>]*offset *:[^>]*strides *:",
     "write the layout as strided<[...], offset: ...>"},
    {"operand_segment_sizes", "that attribute is now operandSegmentSizes"},
    {"tosa\\..*(new_shape|multiples|quantization_info|start|shift) *=",
     "TOSA 1.0 takes shapes, shifts and zero points as operands"},
    {"tosa\\.const\"?\\(\\).*value *=",
     "tosa.const's attribute is now 'values'"},
};

static StringRef findHint(ArrayRef<Hint> hints, StringRef subject) {
  for (const Hint &hint : hints)
    if (llvm::Regex(hint.pattern).match(subject))
      return hint.text;
  return {};
}

static std::string describeOlderSyntax(StringRef hint) {
  return ("this is the syntax of an older MLIR, and Raddle reads MLIR 22: " +
          hint)
      .str();
}

std::string raddle::adviseOnUnknownOp(StringRef name) {
  if (StringRef hint = findHint(kRemovedOps, name); !hint.empty())
    return describeOlderSyntax(hint);
  if (StringRef tool = findHint(kForeignOps, name); !tool.empty())
    return ("Raddle does not take the '" + name.split('.').first +
            "' dialect; lower it to linalg first, with " + tool)
        .str();
  return "Raddle takes MLIR 22's linalg, tensor, arith, math, vector, scf and "
         "TOSA; lower other ops to these first";
}

std::string raddle::adviseOnParseError(StringRef message, StringRef line) {
  if (!llvm::json::isUTF8(line))
    return "this line is not UTF-8 text; save the file as UTF-8";
  SmallVector<StringRef> groups;
  if (llvm::Regex("(custom op|unregistered operation) '([^']+)'( is unknown| "
                  "found in dialect| *$)")
          .match(message, &groups))
    return adviseOnUnknownOp(groups[2]);
  if (StringRef hint = findHint(kChangedSyntax, line.take_front(2000));
      !hint.empty())
    return describeOlderSyntax(hint);
  return {};
}
