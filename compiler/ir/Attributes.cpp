#include "compiler/ir/DType.h"
#include "compiler/ir/Entries.h"
#include "compiler/ir/PlanOps.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace voltaic::vt {
namespace {

using func::FuncOp;
using schema::Role;

template <typename Enum, size_t Count>
FailureOr<Enum> parseEnumerator(AsmParser &parser, const Enum (&cases)[Count],
                                const char *(*nameOf)(Enum)) {
  StringRef keyword;
  if (failed(parser.parseKeyword(&keyword)))
    return failure();
  for (Enum one : cases)
    if (keyword == schema::snakeCase(nameOf(one)))
      return one;
  return parser.emitError(parser.getNameLoc(), "unknown keyword `") << keyword << "`";
}

ParseResult parsePortName(AsmParser &parser, std::string &name) {
  (void)parser.parseOptionalString(&name);
  return success();
}

void printPortName(AsmPrinter &printer, StringRef name) {
  if (!name.empty())
    (printer << ' ').printString(name);
}

struct AttributeRule {
  StringLiteral name;
  bool (*hasType)(Attribute);
  bool (*hasPlace)(Operation *);
};

template <typename Value, typename... Places>
constexpr AttributeRule allow(StringLiteral name) {
  return {name, [](Attribute value) { return isa<Value>(value); },
          [](Operation *op) { return isa<Places...>(op); }};
}

constexpr std::array kAttributeRules{
    allow<EntryAttr, FuncOp>(kEntryAttr),
    allow<CauseAttr, FuncOp>(kInteractionAttr),
    allow<CauseAttr, FuncOp>(kPaddingObstacleAttr),
    allow<UnitAttr, FuncOp>(kRowsAlikeAttr),
    allow<IntegerAttr, FuncOp>(kRowsInShardAttr),
    allow<IntegerAttr, FuncOp>(kKeptPercentAttr),
    allow<PartAttr, SumOp, GroupOp>(kPartAttr),
    AttributeRule{kVmapAttr,
                  [](Attribute value) {
                    auto axes = dyn_cast<ArrayAttr>(value);
                    return axes && llvm::all_of(axes, llvm::IsaPred<MappedAxisAttr>);
                  },
                  [](Operation *op) { return isa<IndexedOp, ScanOp, BatchOp, GradOp>(op); }},
    allow<UnitAttr, ContractOp, GroupOp>(kLibraryAttr),
    allow<StringAttr, ConstantOp>(kWeightAttr),
    allow<UnitAttr, ConstantOp>(kPrunedAttr),
    allow<UnitAttr, GroupOp, ScanOp>(kRematerializedAttr),
    allow<DenseI64ArrayAttr, GroupOp, ReshapeOp, ScanOp>(kAlongAttr),
    allow<FloatAttr, StateOp>(kInitialAttr),
    allow<DictionaryAttr, FuncOp>(kTablesAttr),
    allow<IntegerAttr, ModuleOp>(kStateBytesAttr),
    allow<IntegerAttr, ModuleOp, FuncOp, ScanOp, RegionOp>(kArenaBytesAttr),
    allow<IntegerAttr, StateOp>(kOffsetAttr),
    allow<PlacementAttr, GroupOp, ScanOp, RegionOp>(kPlacementAttr)};

/// What the runtime assumes of the ports that have one role.
struct RoleRule {
  bool mayBeArgument = false;
  bool mayBeResult = false;
  /// If present, the port is a scalar of this type.
  std::optional<schema::DType> scalar = {};
};

RoleRule ruleFor(Role role) {
  switch (role) {
  case Role::Input:
  case Role::Target:
  case Role::InputMean:
  case Role::InputDeviation:
  case Role::RowCounts:
    return {.mayBeArgument = true};
  case Role::LiveRows:
  case Role::Step:
  case Role::TotalSteps:
  case Role::StepsPerEpoch:
  case Role::Key0:
  case Role::Key1:
  case Role::FirstRow:
    return {.mayBeArgument = true, .scalar = schema::DType::I32};
  case Role::LearningRate:
    return {.mayBeArgument = true, .scalar = schema::DType::F32};
  case Role::MetricSum:
  case Role::MetricWeight:
  case Role::Record:
    return {.mayBeResult = true, .scalar = schema::DType::F32};
  case Role::NonFinite:
    return {.mayBeResult = true, .scalar = schema::DType::Bool};
  case Role::Prediction:
  case Role::BadIndex:
  case Role::BadValue:
  case Role::RowTerms:
  case Role::RowWeights:
    return {.mayBeResult = true};
  case Role::StateValue:
  case Role::SharedRows:
  case Role::Chains:
    return {.mayBeArgument = true, .mayBeResult = true};
  }
  llvm_unreachable("every role is listed");
}

LogicalResult verifyPort(Operation *op, NamedAttribute attribute, unsigned index, bool isResult) {
  auto complain = [&] {
    return op->emitOpError(isResult ? "result " : "argument ") << index << " ";
  };
  if (attribute.getName() == kStateAttr && isa<StringAttr>(attribute.getValue()))
    return success();
  auto port = dyn_cast<PortAttr>(attribute.getValue());
  auto function = dyn_cast<FuncOp>(op);
  if (attribute.getName() != kPortAttr || !port || !function)
    return complain() << "cannot have " << attribute.getName() << " = " << attribute.getValue();
  const RoleRule rule = ruleFor(port.getRole());
  if (!(isResult ? rule.mayBeResult : rule.mayBeArgument))
    return complain() << "cannot be the port " << port;
  auto type = dyn_cast<RankedTensorType>(
      (isResult ? function.getResultTypes() : function.getArgumentTypes())[index]);
  if (rule.scalar && (!type || type.getRank() != 0 ||
                      type.getElementType() != elementTypeOf(*rule.scalar, op->getContext())))
    return complain() << "must be a scalar " << schema::nameOf(*rule.scalar) << " to be " << port;
  return success();
}

LogicalResult verifyEntry(FuncOp entry) {
  // There are two transfers for each state, so looking at the whole module for each would be
  // quadratic.
  const schema::EntryKey key = keyOf(entry);
  auto module = entry->getParentOfType<ModuleOp>();
  if (!module || key.kind == schema::EntryKind::ImportState ||
      key.kind == schema::EntryKind::ExportState)
    return success();
  DenseMap<Attribute, ShapedType> declared;
  for (Operation &op : *module.getBody()) {
    if (auto state = dyn_cast<StateOp>(op))
      declared[state.getNameAttr()] = cast<ShapedType>(state.getType());
    else if (auto other = dyn_cast<FuncOp>(op); other && other != entry && keyOf(other) == key)
      return entry.emitOpError("is the same entry as @") << other.getName();
  }
  auto verifySide = [&](StringRef side, ArrayRef<Type> types, ArrayAttr all) -> LogicalResult {
    for (auto [index, type] : llvm::enumerate(types)) {
      auto attributes = all ? cast<DictionaryAttr>(all[index]) : nullptr;
      if (!attributes || attributes.contains(kStateAttr) == attributes.contains(kPortAttr))
        return entry.emitOpError(side) << index << " needs either `vt.state` or `vt.port`";
      // Layouts may differ while planning is under way.
      if (Attribute name = attributes.get(kStateAttr))
        if (ShapedType state = declared.lookup(name);
            !state || failed(verifyCompatibleShape(state, type)) ||
            state.getElementType() != getElementTypeOrSelf(type))
          return entry.emitOpError(side) << index << " matches no declared state " << name;
    }
    return success();
  };
  return success(
      succeeded(verifySide("argument ", entry.getArgumentTypes(), entry.getAllArgAttrs())) &&
      succeeded(verifySide("result ", entry.getResultTypes(), entry.getAllResultAttrs())));
}

} // namespace
} // namespace voltaic::vt

#define GET_ATTRDEF_CLASSES
#include "vt/Attributes.cpp.inc"

namespace voltaic::vt {

void VtDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "vt/Attributes.cpp.inc"
      >();
}

LogicalResult EntryAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                schema::EntryKind kind, int64_t length, schema::BatchForm form,
                                int64_t rows, bool shard) {
  using enum schema::EntryKind;
  const bool isFull = form == schema::BatchForm::Full;
  if (length < 0 || rows < 0 || isFull != (rows == 0))
    return emitError() << "an entry has `rows` exactly if its form is `short` or `distinct`";
  if ((length > 0 || !isFull) && !llvm::is_contained({Train, Evaluate, Infer, Predict}, kind))
    return emitError() << "only an entry that takes batches has a `length` or a `form`";
  if ((shard || form == schema::BatchForm::Distinct) && kind != Train)
    return emitError() << "only a training step has a shard or the form `distinct`";
  return success();
}

LogicalResult PartAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t terms,
                               int64_t grain, bool oneChain, bool /*hasStart*/) {
  if (terms < 1 || grain < 1)
    return emitError() << "a part needs positive `terms` and `grain`";
  if (oneChain && terms > kChainLength)
    return emitError() << "one chain has at most " << kChainLength << " terms";
  return success();
}

LogicalResult VtDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  const auto *rule =
      std::ranges::find(kAttributeRules, attribute.getName().getValue(),
                        [](const AttributeRule &one) { return StringRef(one.name); });
  if (rule == kAttributeRules.end() || !rule->hasPlace(op))
    return op->emitOpError("cannot have the attribute ") << attribute.getName();
  if (!rule->hasType(attribute.getValue()))
    return op->emitOpError("has a value of the wrong type for ") << attribute.getName();
  if (auto placement = dyn_cast<PlacementAttr>(attribute.getValue());
      placement && placement.getResults().size() != op->getNumResults())
    return op->emitOpError("needs one offset for each result");
  return rule->name == kEntryAttr ? verifyEntry(cast<FuncOp>(op)) : success();
}

LogicalResult VtDialect::verifyRegionArgAttribute(Operation *op, unsigned /*region*/,
                                                  unsigned index, NamedAttribute attribute) {
  return verifyPort(op, attribute, index, /*isResult=*/false);
}

LogicalResult VtDialect::verifyRegionResultAttribute(Operation *op, unsigned /*region*/,
                                                     unsigned index, NamedAttribute attribute) {
  return verifyPort(op, attribute, index, /*isResult=*/true);
}

} // namespace voltaic::vt
