#include "compiler/pipeline/ObjectParts.h"

#include "compiler/pipeline/CodeCache.h"
#include "compiler/target/cpu/ByteProducts.h"
#include "compiler/target/cpu/Machine.h"

#include <llvm/ADT/StringSet.h>
#include <mlir/Bytecode/BytecodeWriter.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Parser/Parser.h>

using namespace mlir;

namespace voltaic::pipeline {
namespace {

/// Each object costs LLVM about a millisecond, and a model has two tiny entries for each tensor.
constexpr size_t kMinOpsOfEntries = 4000;

/// The emitter ends a name with a number, which depends on what else the model has.
StringRef stemOf(StringRef symbol) { return symbol.rsplit('.').first; }

/// Lets the other objects of the library refer to the symbol, and nothing outside it.
void shareWithinLibrary(auto symbol) {
  symbol.setLinkage(LLVM::Linkage::External);
  symbol.setVisibility_(LLVM::Visibility::Hidden);
  symbol.setDsoLocal(true);
}

class Splitter {
public:
  Splitter(ModuleOp emitted, const schedule::Target &target)
      : emitted(emitted), definitions(emitted), nowhere(UnknownLoc::get(emitted.getContext())),
        target(target) {}

  std::vector<ObjectPart> split() && {
    const auto entries =
        llvm::filter_to_vector(emitted.getOps<LLVM::LLVMFuncOp>(), [](LLVM::LLVMFuncOp function) {
          return function.getLinkage() == LLVM::Linkage::External;
        });
    SmallVector<Operation *> together;
    size_t ops = 0;
    for (LLVM::LLVMFuncOp entry : entries) {
      together.push_back(entry);
      ops += entry.front().getOperations().size();
      if (ops < kMinOpsOfEntries && entry != entries.back())
        continue;
      std::string bytecode = extract(std::exchange(together, {}));
      parts.push_back({.bytecode = std::move(bytecode), .features = target.features});
      ops = 0;
    }
    return std::move(parts);
  }

private:
  /// Makes the part of a kernel or a constant on first use, and returns its declaration.
  Operation *declare(StringAttr name) {
    if (auto known = declarations.find(name); known != declarations.end())
      return *known->second;
    Operation *definition = definitions.lookup(name);
    definition->setLoc(nowhere);
    SymbolTable::setSymbolName(definition, stemOf(name));
    const bool isKernel = isa<LLVM::LLVMFuncOp>(definition);
    if (isKernel)
      shareWithinLibrary(cast<LLVM::LLVMFuncOp>(definition));
    else
      shareWithinLibrary(cast<LLVM::GlobalOp>(definition));
    Operation *declaration = definition->cloneWithoutRegions();
    if (!isKernel)
      cast<LLVM::GlobalOp>(declaration).removeValueAttr();

    std::vector<std::string> features = featuresFor(definition);
    // This is all that `cpu::generateCode` reads of the target.
    const std::string machine =
        llvm::join_items(" ", target.triple, target.tuneCpu, llvm::join(features, ","),
                         std::to_string(target.lanes));
    std::string bytecode = extract(definition);
    std::string symbol = stemOf(name).str() + "." + digest(machine + digest(bytecode));
    SymbolTable::setSymbolName(declaration, symbol);
    if (symbols.insert(symbol).second)
      parts.push_back({std::move(bytecode), std::move(symbol), isKernel, std::move(features)});
    return *(declarations[name] = declaration);
  }

  /// Only an intrinsic can be a dot product.
  std::vector<std::string> featuresFor(Operation *definition) const {
    std::vector<std::string> features = target.features;
    if (!definition->walk([](LLVM::CallIntrinsicOp) { return WalkResult::interrupt(); })
             .wasInterrupted())
      std::erase(features, cpu::dotProductFeatureOf(target));
    return features;
  }

  /// Moves the ops into a module of their own, and returns its bytecode.
  std::string extract(ArrayRef<Operation *> roots) {
    OwningOpRef<ModuleOp> part = ModuleOp::create(nowhere);
    DenseSet<StringAttr> declared;
    auto renamed = [&](FlatSymbolRefAttr used) {
      Operation *declaration = declare(used.getAttr());
      StringAttr name = SymbolTable::getSymbolName(declaration);
      if (declared.insert(name).second)
        part->push_back(declaration->clone());
      return FlatSymbolRefAttr::get(name);
    };
    for (Operation *root : roots) {
      root->walk([&](Operation *op) {
        forgetLocations(op);
        if (auto address = dyn_cast<LLVM::AddressOfOp>(op))
          address.setGlobalNameAttr(renamed(address.getGlobalNameAttr()));
        else if (auto call = dyn_cast<LLVM::CallOp>(op); call && call.getCalleeAttr())
          call.setCalleeAttr(renamed(call.getCalleeAttr()));
      });
      root->moveBefore(part->getBody(), part->end());
    }
    std::string bytecode;
    llvm::raw_string_ostream stream(bytecode);
    (void)writeBytecodeToFile(*part, stream);
    return bytecode;
  }

  void forgetLocations(Operation *op) const {
    op->setLoc(nowhere);
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (BlockArgument argument : block.getArguments())
          argument.setLoc(nowhere);
  }

  ModuleOp emitted;
  SymbolTable definitions;
  Location nowhere;
  const schedule::Target &target;
  /// By the name that the emitter gave.
  DenseMap<StringAttr, OwningOpRef<Operation *>> declarations;
  llvm::StringSet<> symbols;
  std::vector<ObjectPart> parts;
};

} // namespace

std::vector<ObjectPart> splitIntoParts(ModuleOp emitted, const schedule::Target &target) {
  return Splitter(emitted, target).split();
}

llvm::Expected<std::string> compilePart(const ObjectPart &part, schedule::Target target,
                                        MLIRContext &context) {
  std::string fault;
  const ScopedDiagnosticHandler handler(&context,
                                        [&](Diagnostic &diagnostic) { fault += diagnostic.str(); });
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> lowered;
  if (auto module = parseSourceString<ModuleOp>(part.bytecode,
                                                ParserConfig(&context, /*verifyAfterParse=*/false)))
    lowered = cpu::lowerToLlvm(*module, llvmContext);
  if (!lowered)
    return llvm::createStringError("cannot lower `" + stemOf(part.symbol) + "`: " + fault);
  if (!part.symbol.empty())
    lowered->getNamedValue(stemOf(part.symbol))->setName(part.symbol);
  target.features = part.features;
  return cpu::generateCode(*lowered, target, cpu::Output::Object);
}

} // namespace voltaic::pipeline
