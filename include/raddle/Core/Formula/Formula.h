// A kernel as one expression for each result, at one point of its Domain.
//
// Reshapes, transposes, broadcasts, slices and pads are gone from it: they have
// become the positions and masks of its loads. The scheduler reads it to see
// how memory is touched. The tiler evaluates it for a tile of points at once.

#ifndef RADDLE_CORE_FORMULA_FORMULA_H
#define RADDLE_CORE_FORMULA_FORMULA_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "raddle/Core/Formula/Domain.h"

#include <deque>
#include <memory>

namespace mlir::raddle {

struct Node;
struct Products;

/// Where a value matters. The Domain's own bounds are left unsaid.
struct Mask {
  Bounds bounds;
  SmallVector<const Node *, 1> conditions;

  bool isAlways() const { return bounds.isAlways() && conditions.empty(); }
  bool operator<(const Mask &other) const {
    return std::tie(bounds, conditions) <
           std::tie(other.bounds, other.conditions);
  }
};

/// No node has the type `index`. A program's indices are i64 here, so that in a
/// tiled kernel `index` always means a position, which may be narrower.
struct Node {
  enum Kind {
    Constant, ///< `attribute`.
    Scalar,   ///< `value`, which the host holds.
    Position, ///< `position`.
    Inside,   ///< Whether `mask` holds.
    Live,     ///< Whether `mask` and the Domain's bounds hold.
    Load,     ///< `value[position]` under `mask`, else the operand, if any.
    Apply,    ///< The op `name`, with `attribute` as its attributes.
    Checked,  ///< The first operand, after asserting the second.
    Reduce,   ///< The operand, folded over a row, or groups, in `mask`.
    Contract, ///< The third operand plus the sum of the first two's products.
  };

  Kind kind;
  Type type;
  Location loc;
  SmallVector<const Node *, 3> operands = {};
  Attribute attribute = {};
  Value value = {};
  Poly position = {};
  /// A load's position in each dimension of its tensor.
  Index index = {};
  Mask mask = {};
  std::optional<OperationName> name = {};
  vector::CombiningKind combiner = {};
  /// The axis that a contraction sums over.
  Axis summed = K;
  /// Whether a load is reused by many points, and so mostly hits a cache.
  bool isBroadcast = false;
  /// Whether several loops may add up in one index of a load, as in a window.
  bool mayOverlap = false;
  /// Whether a load is one of those of a window that a thread folds.
  bool isTap = false;
  /// The axes that it varies along.
  unsigned axes = 0;
  /// Whether it is a reduction, or needs one.
  bool isReduced = false;

  bool is(TypedAttr constant) const {
    return kind == Constant && attribute == constant;
  }
  /// Whether it compares two numbers, and holds where they are equal.
  bool testsEquality() const;
  template <typename... OpTys>
  bool applies() const {
    return kind == Apply &&
           ((name->getTypeID() == TypeID::get<OpTys>()) || ...);
  }
};

/// A kernel whose result is an insertion into its own destination stores only
/// the slice, and the destination keeps its other elements.
struct Store {
  BlockArgument dest;
  Poly position;
  const Node *value;
  unsigned axes;
  /// Where a result that is shorter than the kernel has elements.
  Mask mask = {};
  /// How many columns that is, in a reduction.
  Poly columns = {};
  /// Whether it has an element for each column, or one for each row.
  bool spansColumns = true;
};

class Formula {
public:
  /// `kernel` comes from fusion and is not on the plain route.
  explicit Formula(func::FuncOp kernel);
  Formula(const Formula &) = delete;

  /// Sets the node's axes from its parts, and keeps it.
  const Node *add(Node node);
  const Node *addConstant(TypedAttr value, Location loc);

  /// Visits what `root` needs, each node once and operands first.
  void walk(const Node *root, DenseSet<const Node *> &seen,
            function_ref<void(const Node *)> visit) const;
  /// What `root`, or else any store, needs of one kind, operands first.
  SmallVector<const Node *> collect(Node::Kind kind,
                                    const Node *root = nullptr) const;
  SmallVector<const Node *> getNodes() const;
  /// Its operands, its mask's conditions, and the data in its positions.
  SmallVector<const Node *> getInputs(const Node *node) const;

  /// Whether the node is the number of the column, in a type that holds it.
  bool isColumn(const Node *node) const;
  /// Those of `axes` that have a position.
  unsigned getProperAxes(unsigned axes) const;

  /// Whether each element of `tensor` that is read at all is read by the point
  /// that stores to that position, and by no other.
  bool readsWhereItWrites(Value tensor, const Store &store) const;

  /// One line for each axis, node and store.
  void print(raw_ostream &os) const;

  IndexSpace space;
  Sizes sizes{space};
  std::optional<Domain> domain;
  SmallVector<Store, 1> stores;
  /// Of a contraction. Null if an operand holds reductions that are no
  /// attention.
  std::shared_ptr<const Products> products;
  /// In attention, how many batches read the same keys and values.
  /// It is 1 where they have few rows, and have become one batch.
  int64_t sharingHeads = 1;
  /// The loads that repeat one of the row before. Where there are any, this map
  /// is a stencil, and each thread takes all the rows of its tile.
  unsigned repeatedLoads = 0;
  /// The leaves of positions that are data, such as a gather's indices.
  std::map<AtomId, const Node *> dataLeaves;
  /// For a leaf that is the only data in a gather's index: the rest of that
  /// index, and the size that the whole stays below.
  std::map<AtomId, std::pair<Poly, Poly>> dataLimits;

private:
  void placeMembers(func::FuncOp kernel, Domain::Shape shape);
  void buildStores(func::FuncOp kernel);
  /// In SharedHeads.cpp.
  void matchProducts(func::FuncOp kernel);
  Index placeBeside(Value stored, linalg::GenericOp root);
  /// The dimension along which most loads repeat, and how many do.
  std::pair<unsigned, unsigned> findStencilDim();
  unsigned findTransposedDim();

  std::deque<Node> nodes;
};

/// Whether the function is a kernel as fusion left it: not yet tiled, nor the
/// host code that picks a variant.
bool isFusedKernel(func::FuncOp function);

/// What a kernel is built around: its first contraction that is not within
/// another's operand, else its first reduction, else its largest result.
Operation *getKernelRoot(func::FuncOp kernel);

/// The element type of nodes for a program's `type`.
Type getNodeType(Type type);

/// A contraction's operand as it is stored, before it is widened.
const Node *stripWidening(const Node *operand);

} // namespace mlir::raddle

#endif // RADDLE_CORE_FORMULA_FORMULA_H
