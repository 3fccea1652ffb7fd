#include "compiler/pipeline/GraphHash.h"

#include "compiler/ir/DType.h"
#include "compiler/ir/Entries.h"
#include "compiler/ir/Scan.h"
#include "runtime/support/Sha256.h"

#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/Endian.h>
#include <mlir/Support/DebugStringHelper.h>

using namespace mlir;

namespace voltaic::pipeline {
namespace {

/// Stored runs hold this hash, so whatever it feeds to SHA-256 must stay as it is. Each list and
/// each text starts with its length, which keeps two graphs from giving the same stream.
class GraphHasher {
public:
  explicit GraphHasher(HashScope scope) : isForLibrary(scope == HashScope::Library) {}

  void addState(vt::StateOp state) {
    addText("state");
    addNumbers(state.getKind());
    addText(state.getName());
    addType(state.getType());
  }

  void addEntry(func::FuncOp entry) {
    const schema::EntryKey key = vt::keyOf(entry);
    addText("entry");
    addAnnotations(entry);
    addNumbers(key.kind, key.length, key.form, key.rows, entry.getNumArguments());
    addNumbers(entry->hasAttr(vt::kPaddingObstacleAttr));
    addText("");
    for (unsigned index : llvm::seq(entry.getNumArguments()))
      addPort(entry.getArgAttrDict(index));
    SmallVector<Value> results;
    for (OpOperand &result : vt::returnedBy(entry))
      if (isForLibrary || !vt::hasRole(result, schema::isCheck)) {
        addPort(entry.getResultAttrDict(result.getOperandNumber()));
        results.push_back(result.get());
      }
    addBlock(entry.front(), results);
  }

  std::string finish() { return sha.finishAsHex(); }

private:
  void addNumbers(auto... numbers) {
    const std::array all{llvm::support::little64_t(static_cast<int64_t>(numbers))...};
    sha.add(all.data(), sizeof all);
  }

  void addText(StringRef text) {
    addNumbers(text.size());
    sha.add(text.data(), text.size());
  }

  void addType(Type type) {
    addNumbers(vt::dtypeOf(type), cast<ShapedType>(type).getRank());
    for (int64_t size : cast<ShapedType>(type).getShape())
      addNumbers(size);
  }

  void addPort(DictionaryAttr attributes) {
    auto port = attributes ? attributes.getAs<vt::PortAttr>(vt::kPortAttr) : nullptr;
    auto state = attributes ? attributes.getAs<StringAttr>(vt::kStateAttr) : nullptr;
    addNumbers(port ? static_cast<int>(port.getRole()) : -1);
    if (!port || !schema::isCheck(port.getRole()))
      addText(port ? port.getName() : state ? state.getValue() : "");
  }

  void addIndex(AffineExpr index) {
    addNumbers(index.getKind());
    if (auto binary = dyn_cast<AffineBinaryOpExpr>(index)) {
      addIndex(binary.getLHS());
      addIndex(binary.getRHS());
    } else if (auto axis = dyn_cast<AffineDimExpr>(index)) {
      addNumbers(axis.getPosition());
    } else {
      addNumbers(cast<AffineConstantExpr>(index).getValue());
    }
  }

  void addConstant(DenseElementsAttr constant) {
    addNumbers(constant.isSplat());
    // MLIR is free to pack bools as it likes.
    if (!constant.getElementType().isInteger(1))
      return addText({constant.getRawData().data(), constant.getRawData().size()});
    auto flags = constant.getValues<bool>();
    for (int64_t index : llvm::seq(constant.isSplat() ? 1 : constant.size()))
      addNumbers(flags[index]);
  }

  void addAttribute(Attribute attribute) {
    llvm::TypeSwitch<Attribute>(attribute)
        .Case([&](UnitAttr) { addText("set"); })
        .Case([&](IntegerAttr number) { addNumbers(number.getInt()); })
        .Case([&](DenseArrayAttr list) {
          addText({list.getRawData().data(), list.getRawData().size()});
        })
        .Case([&](DenseElementsAttr constant) { addConstant(constant); })
        .Case([&](AffineMapAttr map) {
          for (AffineExpr index : map.getValue().getResults())
            addIndex(index);
        })
        .Default([](Attribute) {
          llvm::reportFatalInternalError("GraphHash.cpp lacks this kind of attribute");
        });
  }

  /// Attributes such as `vt.vmap` change no bit, but they do change the code that is generated.
  void addAnnotations(Operation *op) {
    if (isForLibrary)
      for (NamedAttribute annotation : op->getDiscardableAttrs()) {
        addText(annotation.getName());
        addAnnotation(annotation.getValue());
      }
  }

  void addAnnotation(Attribute annotation) {
    llvm::TypeSwitch<Attribute>(annotation)
        .Case([&](ArrayAttr list) {
          addNumbers(list.size());
          for (Attribute item : list)
            addAnnotation(item);
        })
        .Case([&](vt::CauseAttr cause) { addText(cause.getHow()); })
        // Its place only tells it from the other axes.
        .Case([&](vt::MappedAxisAttr axis) {
          addNumbers(axis.getCount(), axes.try_emplace(axis, axes.size()).first->second);
        })
        .Default([&](Attribute other) { addText(debugString(other)); });
  }

  void define(ValueRange values) {
    addNumbers(values.size());
    for (Value value : values) {
      numbers.try_emplace(value, numbers.size());
      addType(value.getType());
    }
  }

  void use(ValueRange values) {
    addNumbers(values.size());
    for (Value value : values)
      addNumbers(numbers.at(value));
  }

  /// The order of the ops counts, since gradients are added up in it.
  void addBlock(Block &block, ValueRange results) {
    SmallVector<Operation *> ops =
        isForLibrary
            ? llvm::to_vector_of<Operation *>(llvm::make_pointer_range(block.without_terminator()))
            : vt::findProducers(results, [](Value) { return false; });
    define(block.getArguments());
    addNumbers(ops.size());
    for (Operation *op : ops) {
      addText(op->getName().stripDialect());
      use(op->getOperands());
      addAnnotations(op);
      if (auto inherent = cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
        for (NamedAttribute attribute : inherent) {
          if (isForLibrary)
            addText(attribute.getName());
          addAttribute(attribute.getValue());
        }
      for (Region &body : op->getRegions())
        addBlock(body.front(), body.front().getTerminator()->getOperands());
      define(op->getResults());
    }
    use(results);
  }

  bool isForLibrary;
  rt::Sha256 sha;
  DenseMap<Value, int64_t> numbers;
  DenseMap<Attribute, int64_t> axes;
};

} // namespace

std::string hashGraph(ModuleOp graph, HashScope scope) {
  GraphHasher hasher(scope);
  for (vt::StateOp state : graph.getOps<vt::StateOp>())
    hasher.addState(state);
  for (func::FuncOp entry : graph.getOps<func::FuncOp>())
    if (const schema::EntryKey key = vt::keyOf(entry);
        (scope == HashScope::Library || key.kind != schema::EntryKind::Predict) &&
        (scope != HashScope::BitsOfFullBatches || key.form != schema::BatchForm::Short))
      hasher.addEntry(entry);
  return hasher.finish();
}

} // namespace voltaic::pipeline
