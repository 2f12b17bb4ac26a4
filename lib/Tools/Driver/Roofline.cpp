#include "Roofline.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::raddle;
namespace json = llvm::json;
using llvm::formatv;

namespace {
/// A logarithmic axis from 10^`first` to 10^`last`, between two pixels.
struct Scale {
  int first, last;
  double from, to;

  /// A value that lies outside goes to the edge.
  double operator()(double value) const {
    double power = std::clamp<double>(std::log10(value), first, last);
    return from + (to - from) * (power - first) / (last - first);
  }
};
} // namespace

constexpr Scale kIntensity{-2, 5, 70, 740};
constexpr Scale kRate{-3, 4, 440, 50};

static void drawText(raw_ostream &os, double x, double y, StringRef anchor,
                     const Twine &text) {
  os << formatv(R"(<text x="{0:F1}" y="{1:F1}" text-anchor="{2}">)", x, y,
                anchor);
  llvm::printHTMLEscaped(text.str(), os);
  os << "</text>\n";
}

static void drawAxes(raw_ostream &os) {
  auto label = [](int power) {
    return formatv("{0}", llvm::format("%g", std::pow(10, power))).str();
  };
  for (int power = kIntensity.first; power <= kIntensity.last; ++power) {
    double x = kIntensity(std::pow(10, power));
    os << formatv(R"(<path d="M{0:F1} {1}V{2}" stroke="#ddd"/>)", x, kRate.from,
                  kRate.to);
    drawText(os, x, kRate.from + 16, "middle", label(power));
  }
  for (int power = kRate.first; power <= kRate.last; ++power) {
    double y = kRate(std::pow(10, power));
    os << formatv(R"(<path d="M{0} {1:F1}H{2}" stroke="#ddd"/>)",
                  kIntensity.from, y, kIntensity.to);
    drawText(os, kIntensity.from - 6, y + 4, "end", label(power));
  }
  drawText(os, (kIntensity.from + kIntensity.to) / 2, kRate.from + 36, "middle",
           "FLOP for each byte of DRAM");
}

static void drawRoofs(raw_ostream &os, const json::Object &roofs) {
  double bandwidth = *roofs.getNumber("dram_tb_per_s");
  for (auto [key, name] : {std::pair("tensor_tflops", "16-bit tensor cores"),
                           std::pair("fma_tflops", "f32 FMAs")}) {
    double peak = *roofs.getNumber(key);
    os << formatv(R"(<path d="M{0} {1:F1}L{2:F1} {3:F1}H{4}" fill="none" )"
                  R"(stroke="#333" stroke-width="2"/>)",
                  kIntensity.from,
                  kRate(bandwidth * std::pow(10, kIntensity.first)),
                  kIntensity(peak / bandwidth), kRate(peak), kIntensity.to);
    drawText(os, kIntensity.to - 4, kRate(peak) - 6, "end", name);
  }
}

void raddle::writeRoofline(raw_ostream &os, const json::Object &counters) {
  os << R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 490" )"
        R"(font-family="sans-serif" font-size="12">)"
        R"(<rect width="780" height="490" fill="#fff"/>)"
     << '\n';
  drawText(os, kIntensity.from, 30, "start",
           "The most TFLOP/s that each launch's floor allows on " +
               *counters.getString("arch") + ". Nothing here was timed.");
  drawAxes(os);
  drawRoofs(os, *counters.getObject("roofs"));

  llvm::StringSet<> drawn;
  for (const json::Value &value : *counters.getArray("launches")) {
    const json::Object &launch = *value.getAsObject();
    double flops = *launch.getNumber("flops");
    double floor = *launch.getNumber("floor_us");
    std::string label =
        formatv("{0}: {1:F1} us, {2}", *launch.getString("kernel"), floor,
                *launch.getString("bound"));
    if (!drawn.insert(label).second)
      continue;
    double x =
        kIntensity(flops / std::max(*launch.getNumber("dram_bytes"), 1.0));
    double y = kRate(flops / floor / 1e6);
    os << formatv(R"(<circle cx="{0:F1}" cy="{1:F1}" r="4" fill="#c33"/>)", x,
                  y);
    bool isLeft = 2 * x < kIntensity.from + kIntensity.to;
    drawText(os, x + (isLeft ? 7 : -7), y - 6, isLeft ? "start" : "end", label);
  }
  os << "</svg>\n";
}
