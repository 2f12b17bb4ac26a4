//===- Syntax.h - A parsed PTX module ---------------------------*- C++ -*-===//
//
// Names that a function declares are resolved to indices, so nested scopes end
// with the parser. Opcodes stay text: their meaning belongs to `isa/`.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIM_PTX_SYNTAX_H
#define RADDLE_SIM_PTX_SYNTAX_H

#include "ptx/Type.h"
#include "support/Chip.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace raddle::sim::ptx {

struct Expr {
  enum class Kind : uint8_t {
    Integer,
    Float32,
    Float64,
    Register,
    Variable, // Of the function.
    Label,
    Name,    // Of the module, or a special register.
    Sink,    // _
    Vector,  // {a, b}
    Address, // [a+4] or [a, {x, y}]
    List,    // (a, b)
    Pair,    // a|b
  };

  bool is(Kind other) const { return kind == other; }

  Kind kind = Kind::Integer;
  bool negated = false;
  /// A literal's bits, an index into the function's tables, or for a label the
  /// index of its statement.
  uint64_t value = 0;
  uint64_t offset = 0;
  std::string_view name;
  std::vector<Expr> items;
};

struct SourceLocation {
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t column = 0;
};

struct Statement {
  std::string_view opcode;
  std::string_view text;
  std::optional<Expr> guard;
  std::vector<Expr> operands;
  uint32_t line = 0;
  SourceLocation location;
};

/// Part of an initializer that holds an address, or one byte of it.
struct Relocation {
  uint64_t position;
  uint32_t bytes;
  uint32_t shift;
  std::string_view symbol;
  uint64_t addend;
};

struct Variable {
  std::string_view name;
  Space space = Space::Global;
  uint64_t bytes = 0;
  uint32_t alignment = 1;
  uint32_t line = 0;
  bool isExternal = false;
  bool isManaged = false;
  std::vector<std::byte> initializer;
  std::vector<Relocation> relocations;
};

struct LaunchBounds {
  std::optional<Dim3> requiredBlock;
  std::optional<Dim3> largestBlock;
  std::optional<Dim3> requiredCluster;
  uint32_t maxClusterRank = 0;
  uint32_t maxRegisters = 0;
  uint32_t minBlocks = 0;
  bool needsCluster = false;
};

struct Function {
  std::string_view name;
  uint32_t line = 0;
  bool isKernel = false;
  std::vector<Expr> parameters;
  std::vector<Expr> results;
  std::vector<Type> registers;
  std::vector<Variable> variables;
  /// Empty for a declaration. A body always ends in `ret`.
  std::vector<Statement> statements;
  LaunchBounds bounds;
};

struct Module {
  /// Every string_view above points into this.
  std::unique_ptr<const std::string> source;
  /// 87 for `.version 8.7`.
  uint32_t version = 0;
  std::string_view target;
  uint32_t sm = 0;
  std::vector<Variable> variables;
  std::vector<Function> functions;
  std::map<uint32_t, std::string_view> files;
};

/// Throws CUDA_ERROR_INVALID_PTX with the line and the cause.
Module parse(std::string source);

} // namespace raddle::sim::ptx

#endif // RADDLE_SIM_PTX_SYNTAX_H
