#include "compiler/pipeline/PtxParts.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/Regex.h>

namespace voltaic::pipeline {
namespace {

constexpr llvm::StringLiteral kCommonName = "voltaic_kernel";

/// Returns the offset of the next line that begins a kernel, or the end.
size_t nextKernel(llvm::StringRef source) {
  return std::min(source.find("\nextern \"C\" __global__ "), source.size() - 1) + 1;
}

/// Returns what follows the lines with which both texts begin.
llvm::StringRef afterCommonLines(llvm::StringRef text, llvm::StringRef other) {
  const size_t common = std::ranges::mismatch(text, other).in1 - text.begin();
  return text.drop_front(text.take_front(common).rfind('\n') + 1);
}

/// A variable of the shared code is declared by each unit that uses it, in one line.
bool declaresVariable(llvm::StringRef line) {
  return line.starts_with(".global ") || line.starts_with(".const ") ||
         line.starts_with(".extern .shared ");
}

} // namespace

PtxParts::PtxParts(llvm::StringRef source) : shared(source.take_front(nextKernel(source))) {
  const llvm::Regex head(R"(void (__launch_bounds__\([^)]*\) )?([[:alnum:]_]+)\()");
  for (source = source.drop_front(shared.size()); !source.empty();) {
    const llvm::StringRef kernel = source.take_front(nextKernel(source));
    source = source.drop_front(kernel.size());
    llvm::SmallVector<llvm::StringRef> match;
    head.match(kernel.split('\n').first, &match);
    const llvm::StringRef name = names.emplace_back(match.back());
    // The blank line between two kernels would make the last one differ from its equals.
    kernels.push_back(kernel.rtrim().str().replace(match.back().begin() - kernel.begin(),
                                                   name.size(), kCommonName) +
                      "\n");
  }
}

std::string PtxParts::join(llvm::ArrayRef<std::string> compiled) const {
  std::string joined;
  llvm::StringSet<> variables;
  auto append = [&](llvm::StringRef ptx, llvm::StringRef name) {
    for (llvm::StringRef line : llvm::split(ptx.rtrim(), '\n')) {
      const std::string renamed = llvm::join(llvm::split(line, kCommonName), name);
      if (!declaresVariable(renamed) || variables.insert(renamed).second)
        joined += renamed + "\n";
    }
    joined += "\n";
  };
  append(compiled.front(), kCommonName);
  for (auto [ptx, name] : llvm::zip_equal(compiled.drop_front(), names))
    append(afterCommonLines(ptx, compiled.front()), name);
  return joined;
}

} // namespace voltaic::pipeline
