// The driver's functions that launch kernels, one by one or as a graph.
#include "test/standin/driver/Call.h"

namespace voltaic::standin {

Result cuLaunchKernel(FunctionHandle function, unsigned blocksX, unsigned blocksY, unsigned blocksZ,
                      unsigned threadsX, unsigned threadsY, unsigned threadsZ, unsigned sharedBytes,
                      StreamHandle stream, void **arguments, void **packedArguments) {
  return callInContext([&](Context &context) {
    const Launch launch(context.function(function), {.function = function,
                                                     .blocks = {blocksX, blocksY, blocksZ},
                                                     .threads = {threadsX, threadsY, threadsZ},
                                                     .sharedBytes = sharedBytes,
                                                     .arguments = arguments,
                                                     .packedArguments = packedArguments});
    Work work{[launch, &context] { launch.run(context.memory); }};
    launch.addUses(context.memory, work.uses);
    context.queue.submit(context.stream(stream), std::move(work));
  });
}

Result cuGraphCreate(GraphHandle *graph, unsigned flags) {
  return callInContext([&](Context &context) {
    requireFlags(flags, 0);
    required(graph) = context.graphs.add();
  });
}

Result cuGraphDestroy(GraphHandle graph) {
  return callInContext([&](Context &context) { context.graphs.remove(graph); });
}

Result cuGraphAddKernelNode_v2(NodeHandle *node, GraphHandle graph, const NodeHandle *after,
                               size_t afterCount, const KernelNode *request) {
  return callInContext([&](Context &context) {
    const Function &function = context.function(required(request).function);
    if (afterCount > 0)
      required(after);
    required(node) = context.graphs[graph].add(Launch(function, *request), {after, afterCount});
  });
}

Result cuGraphInstantiateWithFlags(ExecutableHandle *executable, GraphHandle graph,
                                   unsigned long long flags) {
  return callInContext([&](Context &context) {
    requireFlags(flags, 0);
    required(executable) = context.executables.add(std::make_shared<Graph>(context.graphs[graph]));
  });
}

Result cuGraphExecDestroy(ExecutableHandle executable) {
  return callInContext([&](Context &context) { context.executables.remove(executable); });
}

Result cuGraphLaunch(ExecutableHandle executable, StreamHandle stream) {
  return callInContext([&](Context &context) {
    const std::shared_ptr<Graph> graph = context.executables[executable];
    const bool fails = ++context.graphLaunches == numberSetting("FAIL_AT_GRAPH_LAUNCH");
    Work work{[graph, fails, &context] {
      if (fails)
        throw Failure{kIllegalAddress};
      graph->run(context.memory);
    }};
    graph->addUses(context.memory, work.uses);
    context.queue.submit(context.stream(stream), std::move(work));
  });
}

} // namespace voltaic::standin
