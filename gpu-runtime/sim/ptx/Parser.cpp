//===- Parser.cpp - PTX tokens as a module --------------------------------===//

#include "ptx/Lexer.h"
#include "support/Error.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <unordered_map>

namespace raddle::sim::ptx {

constexpr uint32_t newestVersion = 90;
constexpr uint64_t maxVariableBytes = uint64_t{1} << 40;
constexpr size_t maxNesting = 256;

namespace {

/// The names declared between a pair of braces.
struct Scope {
  struct RegisterRange {
    Type type;
    uint64_t count;
  };

  std::unordered_map<std::string_view, Expr> names;
  /// `%r<9>` declares %r0 to %r8. Only those in use get an entry in `names`.
  std::unordered_map<std::string_view, RegisterRange> ranges;
  /// Labels and lists of labels, which a statement may use before they appear.
  std::unordered_map<std::string_view, Expr> labels;
  size_t firstStatement = 0;
};

class Parser {
public:
  explicit Parser(Module &module) : module(module), lexer(*module.source) {}

  void parseModule() {
    parseHeader();
    while (!lexer.at(Token::Kind::End)) {
      if (parseAnnotation())
        continue;
      bool isExternal = lexer.at(".extern");
      if (isExternal || lexer.at(".visible") || lexer.at(".weak") ||
          lexer.at(".common"))
        lexer.take();
      if (lexer.at(".entry") || lexer.at(".func"))
        parseFunction();
      else if (lexer.at(".global") || lexer.at(".const") || lexer.at(".shared"))
        parseModuleVariables(isExternal);
      else
        lexer.failExpecting("a function or a variable");
    }
  }

private:
  void parseHeader() {
    lexer.expect(".version");
    std::string_view version = lexer.expect(Token::Kind::Number, "a version");
    double number = 0;
    std::from_chars(version.begin(), version.end(), number);
    module.version = std::lround(std::min(number, 100.0) * 10);
    if (module.version > newestVersion)
      throw Error(CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                  concat("PTX version ", version, " is newer than ",
                         newestVersion / 10, ".", newestVersion % 10));
    lexer.expect(".target");
    do {
      std::string_view word = lexer.expect(Token::Kind::Word, "a target");
      if (word.starts_with("sm_")) {
        module.target = word;
        std::from_chars(word.begin() + 3, word.end(), module.sm);
      }
    } while (lexer.accept(","));
    if (module.sm == 0)
      lexer.fail(".target names no chip");
    if (!lexer.accept(".address_size") || !lexer.accept("64"))
      lexer.fail("only '.address_size 64' is supported");
  }

  void skipLine(uint32_t line) {
    while (!lexer.at(Token::Kind::End) && lexer.peek().line == line)
      lexer.take();
  }

  void skipPast(std::string_view text) {
    while (!lexer.at(Token::Kind::End) && !lexer.at(text))
      lexer.take();
    lexer.expect(text);
  }

  /// Debug information and pragmas.
  bool parseAnnotation() {
    uint32_t line = lexer.peek().line;
    if (lexer.accept(".file")) {
      uint32_t index = lexer.integer(0, UINT32_MAX);
      std::string_view path = lexer.expect(Token::Kind::String, "a file name");
      if (lexer.at(Token::Kind::String)) // The first string was the folder.
        path = lexer.take().text;
      module.files[index] = path.substr(1, path.size() - 2);
      skipLine(line);
    } else if (lexer.accept(".loc")) {
      location.file = lexer.integer(0, UINT32_MAX);
      location.line = lexer.integer(0, UINT32_MAX);
      location.column = lexer.integer(0, UINT32_MAX);
      if (lexer.at(","))
        skipLine(line);
    } else if (lexer.accept(".section")) {
      skipPast("}");
    } else if (lexer.accept(".pragma")) {
      skipPast(";");
    } else {
      return false;
    }
    return true;
  }

  //===--------------------------------------------------------------------===//
  // Variables
  //===--------------------------------------------------------------------===//

  std::optional<Type> acceptType() {
    if (!lexer.at(Token::Kind::Directive))
      return std::nullopt;
    std::optional<Type> type = findType(lexer.peek().text.substr(1));
    if (type)
      lexer.take();
    return type;
  }

  std::optional<Space> acceptSpace() {
    static constexpr std::array<std::pair<std::string_view, Space>, 5> spaces =
        {{{".global", Space::Global},
          {".const", Space::Constant},
          {".shared", Space::Shared},
          {".local", Space::Local},
          {".param", Space::Parameter}}};
    for (auto [name, space] : spaces)
      if (lexer.accept(name))
        return space;
    return std::nullopt;
  }

  /// Parses all that precedes the name into `variable`, sized as one element.
  Type parseVariableKind(Variable &variable) {
    std::optional<Space> space = acceptSpace();
    if (!space)
      lexer.failExpecting("a state space");
    variable.space = *space;
    variable.line = lexer.peek().line;
    uint32_t width = 1;
    std::optional<Type> type;
    while (!(type = acceptType())) {
      if (lexer.accept(".align")) {
        variable.alignment = lexer.integer(1, 1 << 16);
      } else if (lexer.at(".v2") || lexer.at(".v4")) {
        width = lexer.take().text[2] - '0';
      } else if (lexer.accept(".attribute")) {
        lexer.expect("(");
        lexer.expect(".managed");
        lexer.expect(")");
        variable.isManaged = true;
      } else {
        lexer.failExpecting("a type");
      }
    }
    if (bytesOf(*type) == 0 || !std::has_single_bit(variable.alignment))
      lexer.fail("a variable needs whole bytes and an alignment that is a "
                 "power of two");
    variable.bytes = uint64_t{bytesOf(*type)} * width;
    variable.alignment = std::max<uint32_t>(variable.alignment, variable.bytes);
    if (lexer.accept(".ptr")) { // What follows describes the memory pointed to.
      acceptSpace();
      if (lexer.accept(".align"))
        lexer.integer(1, UINT32_MAX);
    }
    return *type;
  }

  Variable parseDeclarator(Variable variable, Type type) {
    variable.name = lexer.expect(Token::Kind::Word, "a name");
    // MLIR's dynamic memory is an array of no elements, which LLVM prints as
    // `.shared .align N .b8 name`. A real byte is `.u8 name` or `.b8 name[1]`.
    if (variable.space == Space::Shared && variable.alignment > 1 &&
        type == Type::B8 && variable.bytes == 1 && !lexer.at("[")) {
      constexpr uint32_t widestSwizzle = 1024;
      variable.isExternal = true;
      variable.bytes = 0;
      variable.alignment = std::max(variable.alignment, widestSwizzle);
    }
    bool isUnsized = false;
    while (lexer.accept("[")) {
      isUnsized |= lexer.at("]");
      uint64_t count =
          lexer.at("]")
              ? 1
              : lexer.integer(0, maxVariableBytes /
                                     std::max<uint64_t>(variable.bytes, 1));
      variable.bytes *= count;
      lexer.expect("]");
    }
    if (lexer.accept("=")) {
      if (variable.space != Space::Global && variable.space != Space::Constant)
        lexer.fail("only .global and .const variables have initializers");
      parseInitializer(variable, type, 0);
    }
    if (isUnsized)
      variable.bytes = variable.initializer.size();
    if (variable.initializer.size() > variable.bytes)
      lexer.fail(
          concat("the initializer is larger than '", variable.name, "'"));
    return variable;
  }

  void parseInitializer(Variable &variable, Type type, size_t depth) {
    if (depth > maxNesting || bitsOf(type) > 64)
      lexer.fail("unsupported initializer");
    if (lexer.accept("{")) {
      do
        parseInitializer(variable, type, depth + 1);
      while (lexer.accept(","));
      lexer.expect("}");
      return;
    }
    uint64_t bits = 0;
    if (lexer.at(Token::Kind::Word)) {
      parseRelocation(variable, type, 0);
    } else if (Expr value = lexer.constant(); lexer.accept("(")) {
      // `0xFF00(symbol)` picks one byte of an address.
      parseRelocation(variable, type, std::countr_zero(value.value) & 63);
      lexer.expect(")");
    } else if (std::optional<uint64_t> converted = constantBits(value, type)) {
      bits = *converted;
    } else {
      lexer.fail(concat("the value is not a .", info(type).name));
    }
    size_t position = variable.initializer.size();
    variable.initializer.resize(position + bytesOf(type));
    std::memcpy(&variable.initializer[position], &bits, bytesOf(type));
  }

  void parseRelocation(Variable &variable, Type type, uint32_t shift) {
    bool isGeneric = lexer.accept("generic");
    if (isGeneric)
      lexer.expect("(");
    std::string_view symbol = lexer.expect(Token::Kind::Word, "a name");
    if (isGeneric)
      lexer.expect(")");
    variable.relocations.push_back({variable.initializer.size(), bytesOf(type),
                                    shift, symbol, parseOffset()});
  }

  uint64_t parseOffset() {
    return lexer.at("+") || lexer.at("-") ? lexer.integer(0, UINT64_MAX) : 0;
  }

  void parseModuleVariables(bool isExternal) {
    Variable kind;
    kind.isExternal = isExternal;
    Type type = parseVariableKind(kind);
    do
      module.variables.push_back(parseDeclarator(kind, type));
    while (lexer.accept(","));
    lexer.expect(";");
  }

  //===--------------------------------------------------------------------===//
  // Scopes
  //===--------------------------------------------------------------------===//

  Expr declare(Scope &scope, std::string_view name, Expr::Kind kind,
               size_t index) {
    Expr expr;
    expr.kind = kind;
    expr.value = index;
    expr.name = name;
    if (!scope.names.emplace(name, expr).second && name != "_")
      lexer.fail(concat("'", name, "' is declared twice"));
    return expr;
  }

  Expr declareRegister(Scope &scope, std::string_view name, Type type) {
    function.registers.push_back(type);
    return declare(scope, name, Expr::Kind::Register,
                   function.registers.size() - 1);
  }

  Expr declareVariable(Variable variable) {
    std::string_view name = variable.name;
    if (variable.space == Space::Global || variable.space == Space::Constant) {
      // These live as long as the module, wherever they are declared.
      module.variables.push_back(std::move(variable));
      return declare(scopes.back(), name, Expr::Kind::Name, 0);
    }
    function.variables.push_back(std::move(variable));
    return declare(scopes.back(), name, Expr::Kind::Variable,
                   function.variables.size() - 1);
  }

  Expr lookUp(std::string_view name) {
    size_t digits = name.find_last_not_of("0123456789") + 1;
    uint64_t number = UINT64_MAX;
    std::from_chars(name.begin() + digits, name.end(), number);
    for (size_t depth = scopes.size(); depth-- > 0;) {
      Scope &scope = scopes[depth];
      if (auto found = scope.names.find(name); found != scope.names.end())
        return found->second;
      auto range = scope.ranges.find(name.substr(0, digits));
      if (range != scope.ranges.end() && number < range->second.count)
        return declareRegister(scope, name, range->second.type);
    }
    Expr unresolved;
    unresolved.kind = name == "_" ? Expr::Kind::Sink : Expr::Kind::Name;
    unresolved.name = name;
    return unresolved;
  }

  void openScope() {
    if (scopes.size() > maxNesting)
      lexer.fail("braces are nested too deeply");
    scopes.emplace_back().firstStatement = function.statements.size();
  }

  static void resolveLabels(const Scope &scope, Expr &expr) {
    auto found = scope.labels.find(expr.name);
    if (expr.is(Expr::Kind::Name) && found != scope.labels.end())
      expr = found->second;
    // A list that names itself stays unresolved, and the decoder refuses it.
    for (Expr &item : expr.items)
      if (auto label = scope.labels.find(item.name);
          item.is(Expr::Kind::Name) && label != scope.labels.end() &&
          label->second.is(Expr::Kind::Label))
        item = label->second;
  }

  void closeScope() {
    const Scope &scope = scopes.back();
    if (!scope.labels.empty())
      for (size_t index = scope.firstStatement;
           index < function.statements.size(); ++index)
        for (Expr &operand : function.statements[index].operands)
          resolveLabels(scope, operand);
    scopes.pop_back();
  }

  //===--------------------------------------------------------------------===//
  // Functions
  //===--------------------------------------------------------------------===//

  Type parseRegisterType() {
    std::optional<Type> type = acceptType();
    if (!type || (bitsOf(*type) < 8 && *type != Type::Pred))
      lexer.failExpecting("a scalar register type");
    return *type;
  }

  std::vector<Expr> parseParameters() {
    std::vector<Expr> parameters;
    if (!lexer.accept("(") || lexer.accept(")"))
      return parameters;
    do {
      if (!function.isKernel && lexer.accept(".reg")) {
        Type type = parseRegisterType();
        parameters.push_back(declareRegister(
            scopes.back(), lexer.expect(Token::Kind::Word, "a name"), type));
        continue;
      }
      if (!lexer.at(".param"))
        lexer.failExpecting("'.param'");
      Variable kind;
      Type type = parseVariableKind(kind);
      parameters.push_back(declareVariable(parseDeclarator(kind, type)));
    } while (lexer.accept(","));
    lexer.expect(")");
    return parameters;
  }

  Dim3 parseDim3() {
    Dim3 dim = {1, 1, 1};
    for (size_t axis = 0; axis < dim.size() && (axis == 0 || lexer.accept(","));
         ++axis)
      dim[axis] = lexer.integer(1, 65535);
    return dim;
  }

  void parseLaunchBounds() {
    LaunchBounds &bounds = function.bounds;
    while (lexer.at(Token::Kind::Directive)) {
      if (lexer.accept(".reqntid"))
        bounds.requiredBlock = parseDim3();
      else if (lexer.accept(".maxntid"))
        bounds.largestBlock = parseDim3();
      else if (lexer.accept(".reqnctapercluster"))
        bounds.requiredCluster = parseDim3();
      else if (lexer.accept(".maxclusterrank"))
        bounds.maxClusterRank = lexer.integer(1, 65535);
      else if (lexer.accept(".maxnreg"))
        bounds.maxRegisters = lexer.integer(1, 65535);
      else if (lexer.accept(".minnctapersm") || lexer.accept(".maxnctapersm"))
        bounds.minBlocks = lexer.integer(0, 65535);
      else if (lexer.accept(".explicitcluster"))
        bounds.needsCluster = true;
      else if (!lexer.accept(".noreturn") && !parseAnnotation())
        return;
    }
  }

  void parseFunction() {
    function = {};
    location = {};
    function.line = lexer.peek().line;
    function.isKernel = lexer.take().text == ".entry";
    openScope();
    if (!function.isKernel)
      function.results = parseParameters();
    function.name = lexer.expect(Token::Kind::Word, "the function's name");
    function.parameters = parseParameters();
    parseLaunchBounds();
    if (!lexer.accept(";"))
      parseBody();
    closeScope();
    module.functions.push_back(std::move(function));
  }

  void parseBody() {
    lexer.expect("{");
    openScope();
    Statement end;
    end.opcode = end.text = "ret";
    while (scopes.size() > 1) {
      end.line = lexer.peek().line;
      if (lexer.accept("{"))
        openScope();
      else if (lexer.accept("}"))
        closeScope();
      else if (!lexer.at(Token::Kind::Directive))
        parseStatement();
      else if (!parseAnnotation())
        parseDeclaration();
    }
    function.statements.push_back(end);
  }

  void parseDeclaration() {
    if (lexer.accept(".reg")) {
      Type type = parseRegisterType();
      do {
        std::string_view name = lexer.expect(Token::Kind::Word, "a name");
        if (lexer.accept("<")) {
          scopes.back().ranges[name] = {type, lexer.integer(0, UINT32_MAX)};
          lexer.expect(">");
        } else {
          declareRegister(scopes.back(), name, type);
        }
      } while (lexer.accept(","));
    } else {
      Variable kind;
      Type type = parseVariableKind(kind);
      do
        declareVariable(parseDeclarator(kind, type));
      while (lexer.accept(","));
    }
    lexer.expect(";");
  }

  void parseLabel(std::string_view name) {
    Expr label;
    label.kind = Expr::Kind::Label;
    label.value = function.statements.size();
    if (lexer.accept(".branchtargets")) {
      label.kind = Expr::Kind::List;
      label.items = parseItems(";", 1);
    } else if (lexer.accept(".callprototype") || lexer.accept(".calltargets")) {
      // An indirect call is checked against the function that it reaches.
      label.kind = Expr::Kind::Sink;
      skipPast(";");
    }
    if (!scopes.back().labels.emplace(name, label).second)
      lexer.fail(concat("label '", name, "' is defined twice"));
  }

  void parseStatement() {
    if (lexer.accept(";"))
      return;
    Statement statement;
    statement.line = lexer.peek().line;
    statement.location = location;
    const char *begin = lexer.peek().text.begin();
    if (lexer.accept("@"))
      statement.guard = parseScalar();
    statement.opcode = lexer.expect(Token::Kind::Word, "an instruction");
    if (!statement.guard && lexer.accept(":")) {
      parseLabel(statement.opcode);
      return;
    }
    if (!lexer.at(";")) {
      do
        statement.operands.push_back(parseOperand(0));
      while (lexer.accept(","));
    }
    statement.text = {begin, lexer.peek().text.begin()};
    lexer.expect(";");
    function.statements.push_back(std::move(statement));
  }

  Expr parseScalar() {
    bool negated = lexer.accept("!");
    if (!lexer.at(Token::Kind::Word) || lexer.at("WARP_SZ")) {
      Expr constant = lexer.constant();
      constant.value = negated ? constant.value == 0 : constant.value;
      return constant;
    }
    Expr named = lookUp(lexer.take().text);
    named.negated = negated;
    named.offset = parseOffset();
    return named;
  }

  std::vector<Expr> parseItems(std::string_view close, int depth) {
    std::vector<Expr> items;
    if (lexer.accept(close))
      return items;
    do
      items.push_back(parseOperand(depth));
    while (lexer.accept(","));
    lexer.expect(close);
    return items;
  }

  Expr parseOperand(int depth) {
    Expr group;
    if (depth < 2 && lexer.accept("{")) {
      group.kind = Expr::Kind::Vector;
      group.items = parseItems("}", 2);
    } else if (depth == 0 && lexer.accept("[")) {
      group.kind = Expr::Kind::Address;
      group.items = parseItems("]", 1);
    } else if (depth == 0 && lexer.at("(") && startsList()) {
      lexer.take();
      group.kind = Expr::Kind::List;
      group.items = parseItems(")", 2);
    } else if (Expr first = parseScalar(); lexer.accept("|")) {
      group.kind = Expr::Kind::Pair;
      group.items = {first, parseScalar()};
    } else {
      return first;
    }
    return group;
  }

  /// Tells a call's `(a, b)` from a constant such as `(4 * 8)`.
  bool startsList() const {
    Lexer ahead = lexer;
    ahead.take();
    return ahead.at(Token::Kind::Word) || ahead.at(")");
  }

  Module &module;
  Lexer lexer;
  Function function;
  std::vector<Scope> scopes;
  SourceLocation location;
};

} // namespace

Module parse(std::string source) {
  Module module;
  module.source = std::make_unique<const std::string>(std::move(source));
  Parser(module).parseModule();
  return module;
}

} // namespace raddle::sim::ptx
