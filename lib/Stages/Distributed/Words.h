// Memory instructions and shuffles move words, not elements: one i8, i16 or
// i32, or a vector of two or four i32.

#ifndef RADDLE_LIB_STAGES_DISTRIBUTED_WORDS_H
#define RADDLE_LIB_STAGES_DISTRIBUTED_WORDS_H

#include "mlir/IR/Builders.h"

namespace mlir::raddle {

Type getWordsType(MLIRContext *context, int64_t bytes);

/// Packing what was unpacked gives the same words again.
Value packWords(ImplicitLocOpBuilder &b, ArrayRef<Value> elements);
SmallVector<Value> unpackWords(ImplicitLocOpBuilder &b, Value words,
                               Type elementType);

/// Between a value of several i32 and those.
Value joinWords(ImplicitLocOpBuilder &b, ArrayRef<Value> words);
SmallVector<Value> splitWords(ImplicitLocOpBuilder &b, Value words);

/// To and from a type that fills the element's bytes in memory.
Type getStorageType(Type elementType);
Value toStorage(ImplicitLocOpBuilder &b, Value element);
Value fromStorage(ImplicitLocOpBuilder &b, Value stored, Type elementType);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_DISTRIBUTED_WORDS_H
