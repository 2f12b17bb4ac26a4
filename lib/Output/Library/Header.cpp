// Writes a library's C header. Its functions are inline, and all reach the
// library through its one symbol.

#include "Exports.h"

#include "raddle/Output/Library/Library.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::raddle;
using llvm::formatv;

extern "C" const char raddleAbiHeaderBegin[], raddleAbiHeaderEnd[];

/// {0} is the prefix of all names, {1} the library's symbol, {2} the hash.
constexpr const char *kLoading = R"(
#ifdef __cplusplus
extern "C"
#endif
const RaddleLibrary *{1}(uint32_t abi_version);

/* Loads kernels and weights into the calling thread's CUDA context. */
static inline RaddleStatus {0}_load(RaddleModule **module) {{
  const RaddleLibrary *library = {1}(RADDLE_ABI_VERSION);
  RaddleStatus mismatch = {{RADDLE_WRONG_LIBRARY,
                           "{0}: the header is not that of the library"};
  if (!library || library->signatures_hash != UINT64_C({2}))
    return mismatch;
  return library->load(NULL, module);
}

/* Waits for its queued work. No call may be in progress. A graph that captured
   its calls may still be launched. */
static inline void {0}_unload(RaddleModule *module) {{
  if (module)
    {1}(RADDLE_ABI_VERSION)->unload(module);
}
)";

/// The body of a function that calls {2} in a RaddleChecks. {0} is the prefix,
/// and {1} the library's symbol.
constexpr const char *kThroughChecks =
    R"(  const RaddleChecks *checks =
      (const RaddleChecks *)(const void *){1}(RADDLE_CHECKS_VERSION);
  RaddleStatus older = {{RADDLE_WRONG_LIBRARY,
                        "{0}: the library is older than the header"};
  return checks ? checks->{2} : older;
}
)";

/// {0} is its name, and {1} its body.
constexpr const char *kWaiting = R"(
/* Waits for the stream, and reports a check that has failed in a kernel. */
static inline RaddleStatus {0}(RaddleModule *module, void *stream) {{
{1})";

std::string raddle::spellForC(StringRef name) {
  std::string result;
  for (char c : name)
    if (llvm::isAlnum(c))
      result += c;
    else if (!result.empty() && result.back() != '_')
      result += '_';
  result = StringRef(result).rtrim('_').str();
  return result.empty() || llvm::isDigit(result[0]) ? "x" + result : result;
}

static bool isIdentifier(StringRef name) {
  return !name.empty() && !llvm::isDigit(name[0]) &&
         llvm::all_of(name,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

/// The names with an underscore inside that C, C++ or the header itself has.
constexpr StringLiteral kReservedNames =
    "^([a-z0-9]+_t|u?int_(least|fast)[0-9]+_t|max_align_t|"
    "(U?INT(_LEAST|_FAST|PTR|MAX)?[0-9]*|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT)"
    "_(MIN|MAX|WIDTH|C)|(and|not|or|xor)_eq|co_(await|return|yield)|"
    "(const|dynamic|reinterpret|static)_cast|static_assert|thread_local|"
    "RADDLE_[A-Z].*|Raddle_.*_[0-9]+d(_DEFINED)?|raddle_library_.*)$";

/// A function whose name is an identifier has the first claim to it. The others
/// take what is left, with their number if they must.
static std::vector<std::string> nameFunctions(const std::string &prefix,
                                              ArrayRef<Export> functions) {
  llvm::Regex reserved(kReservedNames);
  llvm::StringSet<> taken = {prefix + "_load", prefix + "_unload"};
  auto claim = [&](const std::string &name) {
    return !reserved.match(name) && taken.insert(name).second;
  };
  std::vector<std::string> names(functions.size());
  for (auto [function, name] : llvm::zip_equal(functions, names))
    if (std::string own = prefix + "_" + function.name.str();
        isIdentifier(function.name) && claim(own))
      name = own;
  for (auto [index, function, name] : llvm::enumerate(functions, names)) {
    if (!name.empty())
      continue;
    name = prefix + "_" + spellForC(function.name);
    if (claim(name))
      continue;
    do
      name += "_" + std::to_string(index);
    while (!taken.insert(name).second);
  }
  return names;
}

/// Leaves nothing that could end a comment or a line.
static std::string spellForComment(StringRef text) {
  std::string result;
  for (char c : text)
    result += llvm::isPrint(c) && !StringRef("*/\\").contains(c) ? c : '_';
  return result;
}

/// C has no type for the narrow floats, so they pass as their bits.
static std::string getNumberType(const ExportedValue &value) {
  std::string element = value.getElementName();
  StringRef name = element;
  name.consume_front("complex_");
  if (StringRef known = llvm::StringSwitch<StringRef>(name)
                            .Case("i1", "bool")
                            .Case("index", "int64_t")
                            .Case("f32", "float")
                            .Case("f64", "double")
                            .EndsWith("f16", "uint16_t")
                            .StartsWith("f8", "uint8_t")
                            .Default("");
      !known.empty())
    return known.str();
  return formatv("{0}int{1}_t", name[0] == 'u' ? "u" : "",
                 name.drop_until(llvm::isDigit));
}

static std::string getArrayType(const ExportedValue &value) {
  return formatv("Raddle_{0}_{1}d", value.getElementName(),
                 value.getShape().size());
}

static void declareArrayType(raw_ostream &os, const ExportedValue &value) {
  std::string name = getArrayType(value);
  Type element = getElementTypeOrSelf(value.type);
  // So that a pointer to any library's type for such numbers converts.
  bool isNative = element.isIntOrIndex() || element.isF32() || element.isF64();
  std::string pointee = isNative ? getNumberType(value) : "void";
  os << formatv("\n#ifndef {0}_DEFINED\n#define {0}_DEFINED\n", name);
  if (value.getShape().empty())
    os << formatv("typedef struct {{ {0} *data; } {1};\n", pointee, name);
  else
    os << formatv("typedef RADDLE_ARRAY({0}, {1}) {2};\n", pointee,
                  value.getShape().size(), name);
  os << "#endif\n";
}

/// Adds to the parameters, and to the list of the values' addresses.
static void passValue(const ExportedValue &value, const std::string &name,
                      bool isResult, std::string &parameters,
                      std::string &addresses) {
  StringRef qualifier = isResult ? "" : "const ";
  bool isComplex = isa<ComplexType>(value.type);
  bool isScalar = !isComplex && !isa<ShapedType>(value.type);
  parameters += ",\n    ";
  if (value.isArray())
    parameters += formatv("{0}{1} *{2}", qualifier, getArrayType(value), name);
  else if (isScalar)
    parameters += getNumberType(value) + (isResult ? " *" : " ") + name;
  else
    parameters +=
        formatv("{0}{1} {2}[{3}]", qualifier, getNumberType(value), name,
                isComplex ? 2 : ShapedType::getNumElements(value.getShape()));
  addresses +=
      formatv("(void *){0}{1}, ", isScalar && !isResult ? "&" : "", name);
}

void raddle::writeHeader(raw_ostream &os, StringRef stem,
                         ArrayRef<Export> functions, uint64_t signaturesHash) {
  std::string prefix = spellForC(stem);
  std::string symbol = getLibrarySymbol(stem);
  os << "/* " << kHeaderMark << ". */\n\n"
     << formatv(
            "#ifndef RADDLE_LIBRARY_{0}_H\n#define RADDLE_LIBRARY_{0}_H\n\n",
            prefix)
     << StringRef(raddleAbiHeaderBegin,
                  raddleAbiHeaderEnd - raddleAbiHeaderBegin)
     << formatv(kLoading, prefix, symbol, signaturesHash);

  llvm::StringSet<> types;
  std::vector<std::string> names = nameFunctions(prefix, functions);
  // The program's own functions keep their names.
  llvm::StringSet<> taken(llvm::from_range, names);
  auto nameAddition = [&](std::string name) {
    while (!taken.insert(name).second)
      name += '_';
    return name;
  };
  os << formatv(
      kWaiting, nameAddition(prefix + "_wait"),
      formatv(kThroughChecks, prefix, symbol, "wait(module, stream)"));
  for (auto [index, function] : llvm::enumerate(functions)) {
    std::string parameters;
    std::string addresses;
    for (bool isResult : {false, true})
      for (const ExportedValue &value :
           isResult ? function.results : function.arguments) {
        if (value.isArray() && types.insert(getArrayType(value)).second)
          declareArrayType(os, value);
        passValue(value,
                  formatv("{0}{1}{2}{3}", isResult ? "result" : "arg",
                          value.position, value.sparse ? "_" : "", value.part),
                  isResult, parameters, addresses);
      }
    auto open = [&](StringRef name) {
      os << formatv("static inline RaddleStatus {0}(\n"
                    "    RaddleModule *module, const RaddleCall *call{1}) {{\n"
                    "  void *values[] = {{{2}NULL};\n",
                    name, parameters, addresses);
    };
    std::string arguments = formatv("(module, {0}, call, values)", index);
    os << formatv("\n/* @{0} : {1} */\n", spellForComment(function.name),
                  spellForComment(formatv("{0}", function.type).str()));
    open(names[index]);
    os << formatv("  return {0}(RADDLE_ABI_VERSION)->call{1};\n}\n", symbol,
                  arguments);
    if (!function.takesPatterns())
      continue;
    os << "\n/* The same for patterns that are known to be valid. */\n";
    open(nameAddition(names[index] + "_trusted"));
    os << formatv(kThroughChecks, prefix, symbol, "call_trusted" + arguments);
  }
  os << "\n#endif\n";
}
