#ifndef VOLTAIC_PER_GRAPH_PASS_TD
#define VOLTAIC_PER_GRAPH_PASS_TD

include "mlir/Pass/PassBase.td"

// A module pass that overrides `runOnGraph` of the class in PerGraphPass.h.
class PerGraphPass<string argument> : PassBase<argument, "::voltaic::vt::PerGraphPass">;

#endif
