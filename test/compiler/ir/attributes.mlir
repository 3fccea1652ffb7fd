// RUN: voltaic-opt %s --split-input-file --verify-diagnostics | voltaic-opt --split-input-file | FileCheck %s

// An entry prints its whole key, and may have any name.
// CHECK: func.func @any_name(
// CHECK-SAME: {vt.port = #vt.port<input>}
// CHECK-SAME: {vt.port = #vt.port<metric_sum "loss">}
// CHECK-SAME: vt.entry = #vt.entry<train, length = 16, form = short, rows = 5, shard = true>
func.func @any_name(%x: tensor<f32> {vt.port = #vt.port<input>})
    -> (tensor<f32> {vt.port = #vt.port<metric_sum "loss">})
    attributes {vt.entry = #vt.entry<train, length = 16, form = short, rows = 5, shard = true>} {
  return %x : tensor<f32>
}

// -----

// expected-error @+2 {{unknown keyword `trian`}}
// expected-error @+1 {{failed to parse}}
func.func @unknown_kind() attributes {vt.entry = #vt.entry<trian>} { return }

// -----

// expected-error @+1 {{has `rows` exactly if its form is `short` or `distinct`}}
func.func @short_without_rows() attributes {vt.entry = #vt.entry<train, form = short>} { return }

// -----

// expected-error @+1 {{only an entry that takes batches has a `length`}}
func.func @bucket_of_init() attributes {vt.entry = #vt.entry<init_weights, length = 8>} { return }

// -----

// expected-error @+1 {{only a training step has a shard}}
func.func @shard_of_inference() attributes {vt.entry = #vt.entry<infer, shard = true>} { return }

// -----

// expected-error @+1 {{is the same entry as @second}}
func.func @first() attributes {vt.entry = #vt.entry<train>} { return }
// expected-error @+1 {{is the same entry as @first}}
func.func @second() attributes {vt.entry = #vt.entry<train>} { return }

// -----

// expected-error @+1 {{argument 0 needs either `vt.state` or `vt.port`}}
func.func @unlabelled_argument(%x: tensor<f32>) attributes {vt.entry = #vt.entry<train>} { return }

// -----

// expected-error @+1 {{argument 0 matches no declared state "w"}}
func.func @undeclared_state(%w: tensor<2xf32> {vt.state = "w"})
    attributes {vt.entry = #vt.entry<train>} { return }

// -----

// expected-error @+1 {{argument 0 cannot be the port #vt.port<metric_sum "loss">}}
func.func @result_role_as_argument(%x: tensor<f32> {vt.port = #vt.port<metric_sum "loss">}) { return }

// -----

// expected-error @+1 {{argument 0 must be a scalar i32 to be #vt.port<step>}}
func.func @step_of_wrong_type(%step: tensor<f32> {vt.port = #vt.port<step>}) { return }

// -----

// expected-error @+1 {{cannot have the attribute "vt.entyr"}}
func.func @misspelt_attribute() attributes {vt.entyr} { return }

// -----

// expected-error @+1 {{has a value of the wrong type for "vt.entry"}}
func.func @entry_as_text() attributes {vt.entry = "train"} { return }

// -----

func.func @attribute_on_wrong_op(%x: tensor<f32>) {
  // expected-error @+1 {{cannot have the attribute "vt.entry"}}
  %y = vt.neg %x {vt.entry = #vt.entry<train>} : tensor<f32>
  return
}
