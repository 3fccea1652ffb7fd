#include "test/standin/kernel/Source.h"

#include "test/standin/Failure.h"

#include <algorithm>
#include <cctype>

namespace voltaic::standin {
namespace {

bool isWordPart(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }

/// Splits text into words and single marks, and leaves out comments.
class Tokens {
public:
  explicit Tokens(std::string_view source) : source(source), rest(source) { advance(); }

  /// Empty at the end.
  std::string_view peek() const { return token; }
  std::string_view take() {
    const std::string_view taken = token;
    advance();
    return taken;
  }

  /// Takes all the tokens of `text` if they come next, and otherwise none.
  bool accept(std::string_view text) {
    Tokens ahead = *this;
    for (Tokens expected(text); !expected.peek().empty();)
      if (ahead.take() != expected.take())
        return false;
    *this = ahead;
    return true;
  }

  /// Having taken a `(`, takes its `)` and gives the text between them.
  std::string_view takeParenthesised() {
    const auto start = token.begin();
    for (int depth = 1; !token.empty(); advance()) {
      depth += (token == "(") - (token == ")");
      if (depth == 0)
        break;
    }
    return {start, take().begin()};
  }

  long line() const { return 1 + std::count(source.begin(), token.begin(), '\n'); }

private:
  void skipPast(std::string_view end) {
    const size_t found = rest.find(end);
    rest.remove_prefix(found == rest.npos ? rest.size() : found + end.size());
  }

  void advance() {
    while (!rest.empty()) {
      if (rest.starts_with("//"))
        skipPast("\n");
      else if (rest.starts_with("/*"))
        skipPast("*/");
      else if (std::isspace(static_cast<unsigned char>(rest.front())))
        rest.remove_prefix(1);
      else
        break;
    }
    const size_t word = std::ranges::find_if_not(rest, isWordPart) - rest.begin();
    token = rest.substr(0, std::max<size_t>(word, 1));
    rest.remove_prefix(token.size());
  }

  std::string_view source, rest, token;
};

KernelDeclaration takeKernel(Tokens &tokens) {
  KernelDeclaration kernel;
  if (tokens.accept("__launch_bounds__("))
    kernel.launchBounds = tokens.takeParenthesised();
  kernel.name = tokens.take();
  return kernel;
}

} // namespace

std::vector<KernelDeclaration> findKernels(std::string_view source) {
  constexpr std::string_view kKernel = R"(extern "C" __global__ void)";
  constexpr std::string_view kSharedMemory = "extern __shared__ float4 shared_memory[];";

  std::vector<KernelDeclaration> kernels;
  for (Tokens tokens(source); !tokens.peek().empty();) {
    if (tokens.peek() == "extern") {
      if (tokens.accept(kKernel))
        kernels.push_back(takeKernel(tokens));
      else if (!tokens.accept(kSharedMemory))
        tokens.take();
    } else if (tokens.peek() == "__global__") {
      fail(kInvalidPtx, "line {}: a kernel must begin with `{}`", tokens.line(), kKernel);
    } else if (tokens.peek() == "__shared__") {
      fail(kInvalidPtx, "line {}: shared memory must be declared as `{}`", tokens.line(),
           kSharedMemory);
    } else {
      tokens.take();
    }
  }
  return kernels;
}

std::string withoutUnrolling(std::string_view source) {
  std::string text(source);
  for (size_t at = 0; (at = text.find("#pragma unroll", at)) != text.npos;)
    for (; at < text.size() && text[at] != '\n'; ++at)
      text[at] = ' ';
  return text;
}

} // namespace voltaic::standin
