#include "compiler/target/cpu/CommandTables.h"

#include "runtime/abi/voltaic_abi.h"

using namespace mlir;

namespace voltaic::cpu {
namespace {

/// The words of a command, which a base and an offset for each argument follow.
enum Word : uint8_t { KernelWord, SiteWord, TilesWord, CountWord, FirstArgumentWord };
constexpr int64_t kNoKernel = -1;

} // namespace

Pointer fieldOfCall(CodeBuilder &b, Value call, size_t offset) {
  return b.loadPointer(call, static_cast<int64_t>(offset / sizeof(void *)));
}

void callRuntime(CodeBuilder &b, Value call, Value site, Value kernel, Value arguments,
                 Value tiles) {
  Values operands{fieldOfCall(b, call, offsetof(voltaic_call_v1_t, launch)).address,
                  fieldOfCall(b, call, offsetof(voltaic_call_v1_t, launcher)).address,
                  site,
                  kernel,
                  arguments,
                  tiles};
  auto parameters = llvm::to_vector(ValueRange(operands).drop_front().getTypes());
  auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), parameters);
  LLVM::CallOp::create(b, type, operands);
}

void CommandTables::run(CodeBuilder &b, Block &function, ArrayRef<Command> commands, Value call,
                        Value arguments) {
  SmallVector<Value> bases;
  DenseMap<Value, int64_t> baseOfPointer;
  DenseMap<Operation *, int64_t> baseOfKernel{{nullptr, kNoKernel}};
  std::vector<int64_t> words;
  for (const Command &command : commands) {
    auto [kernel, isNewKernel] = baseOfKernel.try_emplace(command.kernel, bases.size());
    if (isNewKernel)
      bases.push_back(LLVM::AddressOfOp::create(b, command.kernel));
    words.insert(words.end(),
                 {kernel->second, command.site, command.tiles, std::ssize(command.arguments)});
    for (const Address &address : command.arguments) {
      auto [base, isNew] = baseOfPointer.try_emplace(address.base, bases.size());
      if (isNew)
        bases.push_back(address.base);
      words.insert(words.end(), {base->second, address.offset});
    }
  }

  // Slots that were made inside a loop would pile up on the stack.
  Value slots = CodeBuilder(b.getLoc(), &function, function.begin())
                    .stackSlots(b.pointerType(), std::ssize(bases));
  for (auto [index, base] : llvm::enumerate(bases))
    b.storePointer({base}, slots, static_cast<int64_t>(index));
  Pointer table = symbols.addressOf(
      b, {reinterpret_cast<const char *>(words.data()), words.size() * sizeof(int64_t)},
      vt::DType::I32);
  if (!walker)
    addWalker(b.getLoc());
  LLVM::CallOp::create(
      b, walker, ValueRange{call, arguments, slots, table.address, b.index(std::ssize(commands))});
}

void CommandTables::addWalker(Location location) {
  CodeBuilder b(location, location.getContext());
  Type pointer = b.pointerType();
  walker = symbols.addFunction("commands.0", {pointer, pointer, pointer, pointer, b.getI64Type()},
                               location, LLVM::Linkage::Internal);
  b.setInsertionPointToEnd(&walker.front());
  Value call = walker.getArgument(0);
  const Pointer arguments{walker.getArgument(1), sizeof(void *)};
  const Pointer bases{walker.getArgument(2), sizeof(void *)};
  const Pointer table{walker.getArgument(3), sizeof(int64_t)};
  auto baseAt = [&](Value index) { return b.load(pointer, b.advance(bases, index)); };
  auto runCommand = [&](Value, const Values &first) {
    auto word = [&](Value at, int64_t more) {
      return b.load(b.getI64Type(), b.advance(table, b.add(at, more)));
    };
    auto skipArguments = [&](Value count) {
      return b.add(b.add(first[0], FirstArgumentWord), b.mul(count, 2));
    };
    Value count = word(first[0], CountWord);
    b.loop(b.index(0), count, 1, [&](Value position) {
      Value at = skipArguments(position);
      const Pointer base{baseAt(word(at, 0))};
      const Pointer argument = b.advance(base, word(at, 1));
      b.store(argument.address, b.advance(arguments, position));
    });
    Value kernel = word(first[0], KernelWord);
    auto launch = [&] {
      Value site = arith::TruncIOp::create(b, b.getI32Type(), word(first[0], SiteWord));
      Value tiles = word(first[0], TilesWord);
      callRuntime(b, call, site, baseAt(kernel), arguments.address, tiles);
    };
    auto clear = [&] {
      b.store(b.zero(b.getI32Type()), b.loadPointer(arguments.address, 0).as(vt::DType::I32));
    };
    b.when(b.less(b.index(kNoKernel), kernel), launch, clear);
    return Values{skipArguments(count)};
  };
  b.loop(b.index(0), walker.getArgument(4), 1, {b.index(0)}, runCommand);
  LLVM::ReturnOp::create(b, ValueRange());
}

} // namespace voltaic::cpu
