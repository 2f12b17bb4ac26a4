// Runs a nest of loops on terms instead of numbers. What it leaves is each
// result and each written buffer, as a function of its coordinates.

#ifndef RADDLE_LIB_STAGES_RAISED_INTERPRETER_H
#define RADDLE_LIB_STAGES_RAISED_INTERPRETER_H

#include "Term.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "raddle/Core/Analysis/Buffers.h"
#include "raddle/Core/Analysis/LaneAccess.h"

namespace mlir::raddle {

/// What a nest does, in the host's terms.
struct Effects {
  /// An `index`, or a size of a tensor or memref.
  struct HostNumber {
    Value value;
    int64_t dim = 0;
  };
  /// The nest fails unless `goal` holds wherever all of `premises` do.
  struct Check {
    Index premises;
    Poly goal;
    Location loc;
    std::string message;
  };

  /// One for each result of the nest.
  SmallVector<Array, 0> results;
  llvm::MapVector<Value, Array> writtenBuffers;
  SmallVector<Check, 0> checks;
  std::map<AtomId, HostNumber> hostNumbers;
  /// The sizes of the tensors and buffers that terms load from.
  DenseMap<Value, Index> sizes;

  /// If it has a loop over blocks: how much of each coordinate one takes.
  std::optional<std::map<AtomId, int64_t>> blockTile;
  /// The trips of its loops over warps, or 0.
  int64_t warps = 0;
  bool hasParallelLoop = false;
  /// Whether it asks for workgroup or private memory.
  bool hasOwnSpaces = false;
};

/// What keeps a nest from being raised.
struct Refusal {
  LocationAttr loc = {};
  StringRef why = {};
};

class Interpreter {
public:
  Interpreter(Operation *root, const BufferAliases &aliases, Terms &terms,
              Refusal &refusal)
      : root(root), aliases(aliases), terms(terms), prover(terms.prover),
        refusal(refusal) {}

  std::optional<Effects> run();

private:
  /// A part of an array, or the same elements in another shape.
  struct View {
    Index sizes;
    /// The whole's coordinates, from the view's.
    Index toWhole;
    /// The way back, where `covers` holds. A view that has none is only read.
    std::optional<Index> fromWhole;
    Index covers = {};
  };
  struct BufferView {
    Value buffer;
    View view;
  };
  struct Axis {
    Value variable;
    Poly first, end, step;
  };
  using State = SmallVector<Array, 0>;

  void refuse(StringRef why);
  bool isRefused() const { return refusal.loc || terms.isExhausted(); }
  void require(const Poly &goal, const Twine &message);
  void requireSameSizes(ArrayRef<Poly> lhs, ArrayRef<Poly> rhs);

  // Values: Interpreter.cpp
  Array get(Value value);
  Array import(Value value);
  bool canRepeat(Operation *op) const;
  Poly getIndex(OpFoldResult index);
  Index getIndices(ArrayRef<OpFoldResult> indices);
  Index getSizes(Value shaped);
  Index deriveSizes(Value shaped);
  Poly addHostNumber(Value value, int64_t dim, Interval range);
  void interpret(Operation *op);
  SmallVector<Array, 0> interpret(Block &block, ArrayRef<Array> arguments);

  // Scalar ops: InterpretScalars.cpp
  std::optional<Poly> evaluate(AffineExpr expr, unsigned dims,
                               ArrayRef<Poly> operands);
  const Term *evaluateAffine(Operation *op, AffineMap map);
  std::optional<Poly> evaluateIndex(Operation *op, const Poly &lhs,
                                    const Poly &rhs);
  const Term *evaluateMask(Operation *op, ArrayRef<const Term *> operands);
  Array applyElementwise(Operation *op);

  // Slices and memory: InterpretMemory.cpp
  View viewWhole(ArrayRef<Poly> sizes);
  View slice(const View &view, ArrayRef<Poly> offsets, ArrayRef<Poly> sizes,
             ArrayRef<Poly> strides, const llvm::SmallBitVector &dropped);
  View slice(const View &view, OffsetSizeAndStrideOpInterface op,
             const llvm::SmallBitVector &dropped);
  View reshape(const View &view, ArrayRef<Poly> sizes,
               ArrayRef<ReassociationIndices> groups = {});
  View applyView(Operation *op, const View &source);
  Index requireShape(Value value, ArrayRef<Poly> sizes);
  BufferView getView(Value memref);
  Array &getContents(Value buffer);
  Array read(const Array &whole, const View &view);
  Array write(const Array &whole, const View &view, const Array &part);
  void store(Value memref, const Array &array);
  Array allocate(Value result, ValueRange dynamicSizes);
  Array pad(tensor::PadOp op);
  void requireLanesInside(const LaneAccess &access, ArrayRef<Poly> sizes);
  Index locate(const LaneAccess &access, ArrayRef<Poly> lane);
  const Term *getMask(const LaneAccess &access, ArrayRef<Poly> sizes,
                      ArrayRef<Poly> lane);
  void access(Operation *op, const LaneAccess &access);
  bool interpretMemory(Operation *op);

  // linalg and vector ops: InterpretTiles.cpp
  using StepFn = function_ref<SmallVector<const Term *>(
      ArrayRef<Poly> point, ArrayRef<const Term *> carried)>;
  SmallVector<Array, 0> iterate(ArrayRef<Poly> extents, ArrayRef<Array> starts,
                                ArrayRef<AffineMap> maps, StepFn step);
  void interpretGeneric(linalg::GenericOp op);
  Array contract(vector::ContractionOp op, Value mask);
  Array reduce(Operation *op, vector::CombiningKind kind,
               const llvm::SmallBitVector &isReduced);
  Array createMask(ArrayRef<Poly> sizes, ArrayRef<Poly> ends);
  std::optional<Array> interpretVector(Operation *op);

  // Loops and branches: InterpretControl.cpp
  SmallVector<Value> findWrittenBuffers(Operation *op);
  void repeat(Operation *op, ArrayRef<Axis> axes, State &state,
              function_ref<void(State &)> body);
  void interpretLoop(Operation *op, ArrayRef<Axis> axes, ValueRange starts);
  void interpretBranch(scf::IfOp op);
  bool interpretControl(Operation *op);

  Operation *root;
  const BufferAliases &aliases;
  Terms &terms;
  Prover &prover;
  Refusal &refusal;
  Effects effects;

  DenseMap<Value, Array> arrays;
  DenseMap<Value, BufferView> views;
  /// By the buffer that views are taken of.
  llvm::MapVector<Value, Array> contents;
  SetVector<Value> written;
  /// Each variable in scope with its last value, the innermost last.
  SmallVector<std::pair<Poly, Poly>> variables;
  /// The loops of the linalg op whose body this is, if any.
  Index point;
  unsigned importDepth = 0;
};

Index toPolys(ArrayRef<int64_t> numbers);

/// Through the views that the interpreter follows.
Value getViewedBuffer(Value memref);

} // namespace mlir::raddle

#endif // RADDLE_LIB_STAGES_RAISED_INTERPRETER_H
