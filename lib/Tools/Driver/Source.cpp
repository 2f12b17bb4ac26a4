#include "Source.h"

#include "AffineSums.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "raddle/Core/Support/Process.h"
#include "raddle/Registration.h"
#include "raddle/Stages/Input/CheckAttributes.h"
#include "raddle/Stages/Input/Passes.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;
using llvm::SourceMgr;

/// Of brackets in text, and of regions. Passes recurse on both.
constexpr size_t kMaxNesting = 512;
constexpr size_t kMaxOperators = 2048;
/// A line of weights can have megabytes. So much of one is quoted.
constexpr size_t kMaxQuotedColumns = 200;
constexpr StringLiteral kByteOrderMark = "\xef\xbb\xbf";

namespace {
struct Excess {
  const char *place;
  StringRef problem;
  size_t limit;
};
} // namespace

/// Finds where the text first nests past a limit. Each operator of an affine
/// expression is a level of its tree.
static std::optional<Excess> findDeepNesting(StringRef text) {
  std::string closers;
  size_t operators = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ',' || text[at] == ':' || text[at] == '=')
      operators = 0;
    else if (text[at] == '-' || text[at] == '+' || text[at] == '*' ||
             text.substr(at, 4) == "mod " || text.substr(at, 4) == "div ")
      ++operators;
    if (operators > kMaxOperators)
      return Excess{&text.data()[at], "an expression has more operators",
                    kMaxOperators};
    char next = at + 1 < text.size() ? text[at + 1] : '\0';
    switch (char c = text[at]) {
    case '"':
      for (++at; at < text.size() && text[at] != '"' && text[at] != '\n'; ++at)
        at += text[at] == '\\';
      break;
    case '/':
      if (next == '/')
        at = std::min(text.find('\n', at), text.size());
      break;
    case '-':
      at += next == '>';
      break;
    case '<':
    case '(':
    case '[':
    case '{':
      if (c == '<' && next == '=')
        break;
      closers += ">)]}"[StringRef("<([{").find(c)];
      if (closers.size() > kMaxNesting)
        return Excess{&text.data()[at], "brackets nest deeper", kMaxNesting};
      break;
    case '>':
      if (StringRef(closers).ends_with(">"))
        closers.pop_back();
      break;
    case ')':
    case ']':
    case '}':
      if (size_t open = closers.rfind(c); open != std::string::npos)
        closers.resize(open);
      break;
    default:
      break;
    }
  }
  return std::nullopt;
}

/// Checks the depth of regions and that each op is known, without recursion.
static LogicalResult verifyKnownAndShallow(ModuleOp module) {
  SmallVector<std::pair<Operation *, size_t>> pending = {{module, 0}};
  while (!pending.empty()) {
    auto [op, depth] = pending.pop_back_val();
    if (depth > kMaxNesting)
      return emitError(op->getLoc())
             << "regions nest deeper than the limit of " << kMaxNesting;
    if (!op->isRegistered()) {
      InFlightDiagnostic error = emitError(op->getLoc())
                                 << "unknown op '" << op->getName() << "'";
      error.attachNote() << adviseOnUnknownOp(op->getName().getStringRef());
      return error;
    }
    for (Region &region : llvm::reverse(op->getRegions()))
      for (Block &block : llvm::reverse(region))
        for (Operation &nested : llvm::reverse(block))
          pending.push_back({&nested, depth + 1});
  }
  return success();
}

Source::Source() : files(std::make_shared<SourceMgr>()) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  // For attributes: exporters leave those of their own dialects behind.
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [this](Diagnostic &diagnostic) { print(diagnostic); });
}

Source::~Source() { setReproducerSource({}); }

StringRef Source::getLine(Location loc) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  const llvm::MemoryBuffer *text = files->getMemoryBuffer(1);
  if (!place || place.getFilename() != text->getBufferIdentifier() ||
      place.getLine() == 0 || isBytecode(*text))
    return {};
  SMLoc start = files->FindLocForLineAndColumn(1, place.getLine(), 1);
  if (!start.isValid())
    return {};
  return text->getBuffer()
      .drop_front(start.getPointer() - text->getBufferStart())
      .take_until([](char c) { return c == '\n' || c == '\r'; });
}

void Source::print(const Diagnostic &diagnostic) {
  auto kind = SourceMgr::DK_Note;
  if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
    kind = SourceMgr::DK_Error;
  else if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
    kind = SourceMgr::DK_Warning;
  std::string message = diagnostic.str();
  StringRef file = files->getMemoryBuffer(1)->getBufferIdentifier();
  auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  StringRef line = getLine(diagnostic.getLocation());
  if (!place || place.getLine() == 0) {
    llvm::SMDiagnostic(file, kind, message).print(nullptr, messages());
  } else {
    std::string where =
        llvm::formatv("{0}:{1}:{2}", place.getFilename().strref(),
                      place.getLine(), place.getColumn());
    llvm::SMDiagnostic(where, kind, message).print(nullptr, messages());
  }
  if (!line.empty() && kind != SourceMgr::DK_Note) {
    size_t column = std::min<size_t>(place.getColumn() - 1, line.size());
    size_t skipped =
        column < kMaxQuotedColumns ? 0 : column - kMaxQuotedColumns / 2;
    std::string quoted = line.substr(skipped, kMaxQuotedColumns).str();
    std::ranges::replace_if(
        quoted, [](char c) { return c >= 0 && c < ' '; }, ' ');
    messages() << quoted << '\n';
    messages().indent(column - skipped) << "^\n";
  }
  for (const Diagnostic &note : diagnostic.getNotes())
    print(note);
}

LogicalResult Source::parse() {
  const llvm::MemoryBuffer *text = files->getMemoryBuffer(1);
  StringRef name = text->getBufferIdentifier();
  // Messages quote `files`, whose places are the same.
  std::shared_ptr<SourceMgr> parsed = files;
  if (!isBytecode(*text)) {
    if (std::optional<Excess> deep = findDeepNesting(text->getBuffer())) {
      auto [line, column] =
          files->getLineAndColumn(SMLoc::getFromPointer(deep->place));
      return emitError(FileLineColLoc::get(&context, name, line, column))
             << deep->problem << " than the limit of " << deep->limit;
    }
    if (std::optional<std::string> flat =
            flattenAffineSums(text->getBuffer())) {
      parsed = std::make_shared<SourceMgr>();
      parsed->AddNewSourceBuffer(
          llvm::MemoryBuffer::getMemBufferCopy(*flat, name), SMLoc());
    }
  }

  ScopedDiagnosticHandler advisor(&context, [&](Diagnostic &diagnostic) {
    std::string advice =
        adviseOnParseError(diagnostic.str(), getLine(diagnostic.getLocation()));
    if (!advice.empty())
      diagnostic.attachNote() << advice;
    return failure(); // Passes it on to be printed.
  });
  module = parseSourceFile<ModuleOp>(
      parsed, ParserConfig(&context, /*verifyAfterParse=*/false));
  if (!module || failed(verifyKnownAndShallow(*module)) ||
      failed(verify(*module)))
    return failure();
  unwrapProgram(*module);
  return checkAttributes(*module);
}

std::unique_ptr<Source> Source::load(StringRef path) {
  setActivity("reading the program");
  // Bytecode lends its weights to the module, and they must be aligned.
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
      llvm::Align(256));
  if (!file) {
    (void)reportError("cannot read '" + path +
                      "': " + file.getError().message());
    return nullptr;
  }
  std::unique_ptr<Source> source(new Source);
  source->contents = std::move(*file);
  StringRef text = source->contents->getBuffer();
  setReproducerSource(text);
  text.consume_front(kByteOrderMark);
  source->files->AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(text,
                                       source->contents->getBufferIdentifier()),
      SMLoc());
  if (failed(source->parse()))
    return nullptr;
  return source;
}

FailureOr<func::FuncOp> Source::findEntry(StringRef name) {
  name.consume_front("@");
  SmallVector<func::FuncOp> candidates;
  for (auto function : module->getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (function.getName() == (name.empty() ? "main" : name))
      return function;
    if (function.isPublic())
      candidates.push_back(function);
  }
  if (name.empty() && candidates.size() == 1)
    return candidates.front();

  InFlightDiagnostic error = emitError(module->getLoc());
  if (!name.empty())
    error << "the program defines no function @" << name;
  else if (candidates.empty())
    error << "the program has no public function to run";
  else
    error << "the program has several public functions; name one with --entry";
  for (func::FuncOp function : ArrayRef(candidates).take_front(10))
    error.attachNote(function.getLoc()) << "it has @" << function.getName();
  return error;
}
