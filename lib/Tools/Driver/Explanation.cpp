// `raddle explain`, and the two forms of its answer.

#include "raddle/Tools/Driver/Explain.h"

#include "Commands.h"
#include "Source.h"
#include "raddle/Core/Support/Process.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;

/// Names come from the source, and must not steer the terminal.
static std::string makePrintable(StringRef text) {
  std::string plain = text.str();
  std::ranges::replace_if(plain, [](char c) { return c >= 0 && c < ' '; }, ' ');
  return plain;
}

void Explanation::print(raw_ostream &os) const {
  os << kernels.size() << (kernels.size() == 1 ? " kernel" : " kernels")
     << " for " << arch << '\n';
  llvm::StringSet<> shown;
  for (const Step &step : steps) {
    os << '\n'
       << makePrintable(
              llvm::formatv("{0} at {1}, in @{2}",
                            step.kernel.empty() ? "a copy" : step.kernel,
                            step.place, step.function)
                  .str())
       << '\n';
    std::vector<Fact> facts = step.origins;
    auto addBuffers = [&](const char *label, ArrayRef<size_t> numbers) {
      for (size_t number : numbers)
        facts.push_back(
            {label, buffers[number].name + ": " + buffers[number].type});
    };
    addBuffers("reads", step.reads);
    addBuffers("writes", step.writes);
    if (auto kernel = kernels.find(step.kernel); kernel != kernels.end()) {
      if (shown.insert(step.kernel).second)
        llvm::append_range(facts, kernel->second);
      else
        facts.push_back({"launch", "as above"});
    }
    StringRef above;
    for (const Fact &fact : facts) {
      bool repeats = std::exchange(above, fact.label) == fact.label;
      os << llvm::formatv("  {0,-8} {1}\n", repeats ? "" : fact.label,
                          makePrintable(fact.text));
    }
  }
  for (const std::string &note : notes)
    os << "\nnote: " << makePrintable(note) << '\n';
}

/// Left-aligned lines, as a string of the DOT language.
static std::string quoteLabel(ArrayRef<std::string> lines) {
  std::string label = "\"";
  for (const std::string &line : lines) {
    for (char c : makePrintable(line)) {
      if (c == '"' || c == '\\')
        label += '\\';
      label += c == '&' ? "&amp;" : StringRef(&c, 1);
    }
    label += "\\l";
  }
  return label + '"';
}

void Explanation::draw(raw_ostream &os) const {
  os << "digraph kernels {\n  node [shape=box, fontname=monospace];\n";
  for (auto [number, buffer] : llvm::enumerate(buffers))
    os << "  b" << number
       << " [style=rounded, label=" << quoteLabel({buffer.name, buffer.type})
       << "];\n";
  for (auto [number, step] : llvm::enumerate(steps)) {
    std::vector<std::string> lines = {step.kernel.empty() ? "copy"
                                                          : step.kernel};
    for (const Fact &fact : step.origins)
      if (fact.label == "fused")
        lines.push_back(fact.text);
    if (lines.size() == 1)
      lines.push_back(step.place);
    if (auto kernel = kernels.find(step.kernel); kernel != kernels.end())
      for (const Fact &fact : kernel->second)
        if (llvm::is_contained({"uses", "spills", "frame", "ptxas"},
                               fact.label))
          lines.push_back(fact.label + " " + fact.text);
    os << "  k" << number << " [style=filled, label=" << quoteLabel(lines)
       << "];\n";
    for (size_t buffer : step.reads)
      os << "  b" << buffer << " -> k" << number << ";\n";
    for (size_t buffer : step.writes)
      os << "  k" << number << " -> b" << buffer << ";\n";
  }
  os << "}\n";
}

LogicalResult raddle::explainCommand(Request &request) {
  if (request.options.arch.empty())
    request.options.arch = CompileOptions().arch;
  std::unique_ptr<Source> source = loadToCompile(request, request.options.arch);
  if (!source)
    return failure();
  FailureOr<Explanation> explanation =
      explain(source->getModule(), request.options);
  if (failed(explanation))
    return failure();
  messages();
  if (request.dot)
    explanation->draw(llvm::outs());
  else
    explanation->print(llvm::outs());
  return success();
}
