// The known-answer program: a function for each kind of kernel that the CUDA back end emits.
// test/compiler/known_answers/KnownAnswersTest.cpp fails if a kind is missing.
//
// Every value that nothing uses is a result. An argument holds its `trial.values` over and over, or
// else random numbers. In a function with `trial.edges` these follow the edge values, and each value
// of one argument meets each of the next. The sizes are the smallest that get their kernels.

// ---- Every elementwise op, on the edge values ----

!f = tensor<2452xf32>
!i = tensor<2452xi32>
!b = tensor<2452xi1>

func.func @arithmetic(%x: !f, %y: !f, %z: !f) attributes {trial.edges} {
  vt.add %x, %y : !f
  vt.sub %x, %y : !f
  vt.mul %x, %y : !f
  vt.div %x, %y : !f
  vt.fma %x, %y, %z : !f
  vt.sqrt %x : !f
  vt.neg %x : !f
  vt.abs %x : !f
  vt.floor %x : !f
  vt.gated_mul %x, %y : !f
  vt.convert %x : !f to !i
  // A compiler must not contract these two into an FMA.
  %product = vt.mul %y, %z : !f
  vt.add %product, %x : !f
  return
}

func.func @comparisons(%x: !f, %y: !f) attributes {trial.edges} {
  vt.eq %x, %y : !f
  vt.ne %x, %y : !f
  vt.le %x, %y : !f
  vt.max %x, %y : !f
  vt.min %x, %y : !f
  // Nor may it take these for the card's own minimum and maximum, whose zeros differ.
  %less = vt.lt %x, %y : !f
  vt.select %less, %x, %y : !f
  %zero = vt.constant dense<0.0> : !f
  %positive = vt.lt %zero, %x : !f
  vt.select %positive, %x, %zero : !f
  vt.add %x, %zero : !f
  return
}

func.func @functions(%x: !f, %y: !f) attributes {trial.edges} {
  vt.exp %x : !f
  vt.expm1 %x : !f
  vt.log %x : !f
  vt.log1p %x : !f
  vt.tanh %x : !f
  vt.erf %x : !f
  vt.sin %x : !f
  vt.cos %x : !f
  vt.pow %x, %y : !f
  return
}

func.func @integers(%x: !i, %y: !i) attributes {trial.edges} {
  vt.add %x, %y : !i
  vt.sub %x, %y : !i
  vt.mul %x, %y : !i
  vt.and %x, %y : !i
  vt.or %x, %y : !i
  vt.xor %x, %y : !i
  vt.shl %x, %y : !i
  vt.shr %x, %y : !i
  vt.sar %x, %y : !i
  vt.max %x, %y : !i
  vt.min %x, %y : !i
  vt.eq %x, %y : !i
  vt.convert %x : !i to !f
  vt.bitcast %x : !i to !f
  vt.threefry0 %x, %y, %y, %x : !i
  vt.threefry1 %x, %y, %y, %x : !i
  %differ = vt.ne %x, %y : !i
  %at_most = vt.le %x, %y : !i
  %less = vt.and %differ, %at_most : !b
  vt.convert %less : !b to !f
  return
}

!pairs = tensor<2x2452xf32>

func.func @sums_of_edges(%x: !f, %y: !f, %a: tensor<51x2xf32>, %b: tensor<2x53xf32>,
                         %is_first: tensor<2xi1> {trial.values = array<i32: 1, 0>},
                         %ids: tensor<2xi32> {trial.values = array<i32: 0>}) attributes {trial.edges} {
  %mask = vt.broadcast %is_first [0] : tensor<2xi1> to tensor<2x2452xi1>
  %xs = vt.broadcast %x [1] : !f to !pairs
  %ys = vt.broadcast %y [1] : !f to !pairs
  %columns = vt.select %mask, %xs, %ys : !pairs
  %rows = vt.transpose %columns [1, 0] : !pairs to tensor<2452x2xf32>
  vt.reduce sum_lanes %rows [1] : tensor<2452x2xf32> to !f
  vt.reduce max %rows [1] : tensor<2452x2xf32> to !f
  vt.reduce sum_chains %columns [0] : !pairs to !f
  vt.scatter_add %columns, %ids shared 0 : !pairs, tensor<2xi32> to tensor<2x2452xf32>
  vt.contract %a [0, 2], %b [2, 1] : tensor<51x2xf32>, tensor<2x53xf32> to tensor<51x53xf32>
  return
}

func.func @edges_with_themselves(%x: tensor<2x49xf32>) attributes {trial.edges} {
  vt.reduce sum_chains %x [0] : tensor<2x49xf32> to tensor<49xf32>
  vt.reduce sum_lanes %x [0] : tensor<2x49xf32> to tensor<49xf32>
  vt.reduce max %x [0] : tensor<2x49xf32> to tensor<49xf32>
  return
}

// ---- Maps that move elements ----

func.func @views(%x: tensor<9x31xf32>,
                 %ids: tensor<21xi32> {trial.values = array<i32: 3, 8, -1, 0, 9>}) {
  vt.transpose %x [1, 0] : tensor<9x31xf32> to tensor<31x9xf32>
  vt.window %x at affine_map<(i, j) -> (8 - i, j * 2 - 1)>
      : tensor<9x31xf32> to tensor<9x17xf32>
  vt.spread %x at affine_map<(i, j) -> (i, j * 3 + 1)> : tensor<9x31xf32> to tensor<9x95xf32>
  vt.gather %x, %ids shared 0 : tensor<9x31xf32>, tensor<21xi32> to tensor<21x31xf32>
  %rows = vt.iota axis 0 : tensor<9x31xi32>
  %numbers = vt.convert %rows : tensor<9x31xi32> to tensor<9x31xf32>
  %table = vt.constant dense<[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]> : tensor<9xf32>
  %wide = vt.broadcast %table [0] : tensor<9xf32> to tensor<9x31xf32>
  vt.fma %x, %wide, %numbers : tensor<9x31xf32>
  return
}

func.func @scalars(%x: tensor<f32>, %y: tensor<f32>) {
  vt.div %x, %y : tensor<f32>
  return
}

func.func @masks(%x: !f, %y: !f, %mask: !b {trial.values = array<i32: 1, 0, 0, 1, 1>}) {
  vt.select %mask, %x, %y : !f
  return
}

func.func @flags(%seldom: !i {trial.values = array<i32: 0, 0, 0, 0, -1, 0, 0>},
                 %never: !i {trial.values = array<i32: 0>}) {
  %zero = vt.constant dense<0> : !i
  %some = vt.lt %seldom, %zero : !i
  vt.reduce any %some [0] : !b to tensor<i1>
  %none = vt.lt %never, %zero : !i
  vt.reduce any %none [0] : !b to tensor<i1>
  return
}

func.func @one_flag(%never: !i {trial.values = array<i32: 0>}) {
  %zero = vt.constant dense<0> : !i
  %none = vt.lt %never, %zero : !i
  vt.reduce any %none [0] : !b to tensor<i1>
  return
}

// ---- Sums and maxima ----

func.func @along_rows(%x: tensor<19x301xf32>, %y: tensor<37x7xf32>) {
  vt.reduce sum_lanes %x [1] : tensor<19x301xf32> to tensor<19xf32>
  vt.reduce max %y [1] : tensor<37x7xf32> to tensor<37xf32>
  return
}

func.func @along_long_rows(%x: tensor<2x16500xf32>) {
  vt.reduce sum_lanes %x [1] : tensor<2x16500xf32> to tensor<2xf32>
  return
}

func.func @down_columns(%x: tensor<700x11xf32>, %y: tensor<20x300xf32>,
                        %live: tensor<i32> {trial.values = array<i32: 650>}) {
  vt.reduce sum_chains %x [0] live %live : tensor<700x11xf32> to tensor<11xf32>
  vt.reduce max %y [0] : tensor<20x300xf32> to tensor<300xf32>
  return
}

func.func @dot(%x: tensor<5x300xf32>, %y: tensor<300xf32>) {
  vt.contract %x [0, 1], %y [1] : tensor<5x300xf32>, tensor<300xf32> to tensor<5xf32>
  return
}

func.func @maximum_in_two_steps(%x: tensor<9x2x920xf32>, %y: tensor<9x2x920xf32>) {
  %terms = vt.mul %x, %y : tensor<9x2x920xf32>
  vt.reduce max %terms [0, 2] : tensor<9x2x920xf32> to tensor<2xf32>
  return
}

func.func @scatters(%narrow: tensor<200x9xf32>, %wide: tensor<200x36xf32>,
                    %ids: tensor<200xi32> {trial.values = array<i32: 2, 0, 2, -1, 3, 5, 2>},
                    %live: tensor<i32> {trial.values = array<i32: 190>}) {
  vt.scatter_add %narrow, %ids shared 0 : tensor<200x9xf32>, tensor<200xi32> to tensor<5x9xf32>
  vt.scatter_add %wide, %ids shared 0 live %live
      : tensor<200x36xf32>, tensor<200xi32> to tensor<5x36xf32>
  return
}

!list = tensor<300xi32>
func.func @segments(%narrow: tensor<300x9xf32>, %wide: tensor<300x36xf32>,
                    %ids: !list {trial.values = array<i32: 2, 0, 2, 4, 3, 2>},
                    %heads: tensor<300xi1> {trial.values = array<i32: 1, 0, 0, 1, 1, 0, 0>}) {
  %keys, %places = vt.sort %ids bits 3 : !list
  vt.segment_sum %wide, %keys, %places, %places
      : tensor<300x36xf32>, !list, !list, !list to tensor<5x36xf32>
  vt.segment_sum %narrow, %heads, %places, %places
      : tensor<300x9xf32>, tensor<300xi1>, !list, !list to tensor<300x9xf32>
  return
}

func.func @sort_in_blocks(%keys: tensor<8200xi32>) {
  %sorted, %places = vt.sort %keys bits 2 : tensor<8200xi32>
  return
}

func.func @put(%table: tensor<5x3xf32>, %rows: tensor<3x3xf32>,
               %ids: tensor<3xi32> {trial.values = array<i32: 3, -1, 1>}) {
  vt.put %table, %ids, %rows : tensor<5x3xf32>, tensor<3xi32>, tensor<3x3xf32>
  return
}

// ---- Products: each tile of a thread, and each way to read a factor ----

func.func @tile_1x1(%a: tensor<7x300xf32>, %b: tensor<7x300xf32>) {
  vt.contract %a [0, 2], %b [1, 2] : tensor<7x300xf32>, tensor<7x300xf32> to tensor<7x7xf32>
  return
}

func.func @tile_1x2_in_teams(%a: tensor<300x4xf32>, %b: tensor<300x12xf32>,
                             %live: tensor<i32> {trial.values = array<i32: 281>}) {
  vt.contract %a [2, 0], %b [2, 1] live %live
      : tensor<300x4xf32>, tensor<300x12xf32> to tensor<4x12xf32>
  return
}

func.func @tile_2x2(%a: tensor<36x36xf32>, %b: tensor<36x36xf32>) {
  vt.contract %a [0, 2], %b [2, 1] : tensor<36x36xf32>, tensor<36x36xf32> to tensor<36x36xf32>
  return
}

func.func @tile_4x2(%a: tensor<13x44xf32>, %b: tensor<12x13xf32>) {
  vt.contract %a [2, 0], %b [1, 2] : tensor<13x44xf32>, tensor<12x13xf32> to tensor<44x12xf32>
  return
}

func.func @tile_2x4(%a: tensor<4x13xf32>, %b: tensor<13x123xf32>) {
  vt.contract %a [0, 2], %b [2, 1] : tensor<4x13xf32>, tensor<13x123xf32> to tensor<4x123xf32>
  return
}

func.func @tile_4x4_in_much_shared_memory(%a: tensor<800x12xf32>, %b: tensor<800x20xf32>) {
  vt.contract %a [2, 0], %b [2, 1] : tensor<800x12xf32>, tensor<800x20xf32> to tensor<12x20xf32>
  return
}

func.func @tile_8x4(%a: tensor<20x12xf32>, %b: tensor<92x12xf32>) {
  vt.contract %a [0, 2], %b [1, 2] : tensor<20x12xf32>, tensor<92x12xf32> to tensor<20x92xf32>
  return
}

func.func @tile_8x8(%a: tensor<36x300xf32>, %b: tensor<300x124xf32>, %bias: tensor<124xf32>) {
  %c = vt.contract %a [0, 2], %b [2, 1]
      : tensor<36x300xf32>, tensor<300x124xf32> to tensor<36x124xf32>
  %biases = vt.broadcast %bias [1] : tensor<124xf32> to tensor<36x124xf32>
  vt.add %c, %biases : tensor<36x124xf32>
  return
}

func.func @stored_chains(%a: tensor<4400x4xf32>, %b: tensor<4400x4xf32>) {
  vt.contract %a [2, 0], %b [2, 1] : tensor<4400x4xf32>, tensor<4400x4xf32> to tensor<4x4xf32>
  return
}

func.func @convolution(%x: tensor<2x3x6x7xf32>, %w: tensor<8x3x3x3xf32>) {
  %patches = vt.window %x at affine_map<(n, y, x, c, i, j) -> (n, c, y + i - 1, x + j - 1)>
      : tensor<2x3x6x7xf32> to tensor<2x6x7x3x3x3xf32>
  vt.contract %patches [0, 2, 3, 4, 5, 6], %w [1, 4, 5, 6]
      : tensor<2x6x7x3x3x3xf32>, tensor<8x3x3x3xf32> to tensor<2x8x6x7xf32>
  return
}

// ---- Int8 products: each tile, and each way to read what is quantized ----

// With two terms in a line, each block's peak and scale come from one pair of edge values.
func.func @int8_edges(%a: tensor<49x2xf32>, %b: tensor<25x2xf32>) attributes {trial.edges} {
  vt.contract %a [0, 2], %b [1, 2] int8 rhs : tensor<49x2xf32>, tensor<25x2xf32> to tensor<49x25xf32>
  return
}

func.func @int8_32x32(%a: tensor<21x27xf32>, %b: tensor<21x27xf32>) {
  vt.contract %a [0, 2], %b [1, 2] int8 rhs : tensor<21x27xf32>, tensor<21x27xf32> to tensor<21x21xf32>
  vt.contract %a [2, 0], %b [2, 1] int8 lhs : tensor<21x27xf32>, tensor<21x27xf32> to tensor<27x27xf32>
  return
}

func.func @int8_64x64(%a: tensor<600x44xf32>, %b: tensor<600x52xf32>, %start: tensor<44x52xf32>,
                      %begin: tensor<i32> {trial.values = array<i32: 256>},
                      %end: tensor<i32> {trial.values = array<i32: 590>}) {
  vt.contract %a [2, 0], %b [2, 1] int8 lhs
      part(%begin, %end, %start : tensor<i32>, tensor<i32>, tensor<44x52xf32>)
      {vt.part = #vt.part<terms = 512, grain = 256, has_start = true>}
      : tensor<600x44xf32>, tensor<600x52xf32> to tensor<44x52xf32>
  return
}

func.func @int8_128x64(%a: tensor<98x260xf32>, %b: tensor<260x99xf32>) {
  vt.contract %a [0, 2], %b [2, 1] int8 rhs
      : tensor<98x260xf32>, tensor<260x99xf32> to tensor<98x99xf32>
  return
}

func.func @int8_128x128(%a: tensor<98x500xf32>, %b: tensor<100x500xf32>, %bias: tensor<100xf32>) {
  %c = vt.contract %a [0, 2], %b [1, 2] int8 rhs
      : tensor<98x500xf32>, tensor<100x500xf32> to tensor<98x100xf32>
  %biases = vt.broadcast %bias [1] : tensor<100xf32> to tensor<98x100xf32>
  vt.add %c, %biases : tensor<98x100xf32>
  return
}

func.func @int8_stored_chains(%a: tensor<4400x4xf32>, %b: tensor<4400x4xf32>) {
  vt.contract %a [2, 0], %b [2, 1] int8 lhs : tensor<4400x4xf32>, tensor<4400x4xf32> to tensor<4x4xf32>
  return
}

// ---- The parts of a sum, as under a memory budget ----

!n = tensor<i32>
!terms = tensor<600x8xf32>
!ids = tensor<600xi32>
!row = tensor<8xf32>
!square = tensor<8x8xf32>

func.func @part_of_a_chain(%x: !terms, %y: !terms, %row: !row, %square: !square,
                           %ids: !ids {trial.values = array<i32: 7, 1, 1, 4, 0>},
                           %begin: !n {trial.values = array<i32: 40>},
                           %end: !n {trial.values = array<i32: 140>}) {
  vt.reduce sum_chains %x [0] part(%begin, %end, %row : !n, !n, !row)
      {vt.part = #vt.part<terms = 100, grain = 20, one_chain = true, has_start = true>} : !terms to !row
  vt.contract %x [2, 0], %y [2, 1] part(%begin, %end, %square : !n, !n, !square)
      {vt.part = #vt.part<terms = 100, grain = 20, one_chain = true, has_start = true>} : !terms, !terms to !square
  vt.scatter_add %x, %ids shared 0 part(%begin, %end, %square : !n, !n, !square)
      {vt.part = #vt.part<terms = 100, grain = 20, one_chain = true, has_start = true>} : !terms, !ids to !square
  return
}

func.func @part_of_a_total(%x: !terms, %y: !terms, %row: !row, %square: !square,
                           %ids: !ids {trial.values = array<i32: 7, 1, 1, 4, 0>},
                           %begin: !n {trial.values = array<i32: 256>},
                           %end: !n {trial.values = array<i32: 598>}) {
  vt.reduce sum_chains %x [0] part(%begin, %end, %row : !n, !n, !row)
      {vt.part = #vt.part<terms = 512, grain = 256, has_start = true>} : !terms to !row
  vt.contract %x [2, 0], %y [2, 1] part(%begin, %end, %square : !n, !n, !square)
      {vt.part = #vt.part<terms = 512, grain = 256, has_start = true>} : !terms, !terms to !square
  %keys, %places = vt.sort %ids bits 4 : !ids
  vt.segment_sum %x, %keys, %places, %places part(%begin, %end, %square : !n, !n, !square)
      {vt.part = #vt.part<terms = 512, grain = 256, has_start = true>}
      : !terms, !ids, !ids, !ids to !square
  return
}

func.func @part_of_a_long_total(%x: tensor<600x12xf32>, %y: tensor<600x92xf32>,
                                %start: tensor<12x92xf32>,
                                %begin: !n {trial.values = array<i32: 256>},
                                %end: !n {trial.values = array<i32: 590>}) {
  vt.contract %x [2, 0], %y [2, 1] part(%begin, %end, %start : !n, !n, tensor<12x92xf32>)
      {vt.part = #vt.part<terms = 512, grain = 256, has_start = true>}
      : tensor<600x12xf32>, tensor<600x92xf32> to tensor<12x92xf32>
  return
}

// ---- Stages that share a kernel, and loops ----

!heads = tensor<2x20x12xf32>
!head = tensor<20x12xf32>
!scores = tensor<20x20xf32>
!queries = tensor<20xf32>

func.func @norm(%x: tensor<37x44xf32>) {
  %squares = vt.mul %x, %x : tensor<37x44xf32>
  %total = vt.reduce sum_lanes %squares [1] : tensor<37x44xf32> to tensor<37xf32>
  %totals = vt.broadcast %total [0] : tensor<37xf32> to tensor<37x44xf32>
  vt.div %x, %totals : tensor<37x44xf32>
  return
}

func.func @attention(%qs: !heads, %ks: !heads, %vs: !heads) {
  vt.scan 2 from() over(%qs, %ks, %vs) with() : (!heads, !heads, !heads) -> !heads {
  ^bb0(%q: !head, %k: !head, %v: !head):
    %scores = vt.contract %q [0, 2], %k [1, 2] : !head, !head to !scores
    %peak = vt.reduce max %scores [1] : !scores to !queries
    %peaks = vt.broadcast %peak [0] : !queries to !scores
    %lowered = vt.sub %scores, %peaks : !scores
    %scaled = vt.exp %lowered : !scores
    %total = vt.reduce sum_lanes %scaled [1] : !scores to !queries
    %totals = vt.broadcast %total [0] : !queries to !scores
    %shares = vt.div %scaled, %totals : !scores
    %mixed = vt.contract %shares [0, 2], %v [2, 1] : !scores, !head to !head
    vt.next %mixed : !head
  }
  return
}

!few = tensor<128x4xf32>
!many = tensor<262x4xf32>
!plane = tensor<128x262xf32>
!places = tensor<128x262xi32>

func.func @attention_in_strips_of_a_band(%qs: tensor<1x128x4xf32>, %keys: tensor<1x262x4xf32>) {
  // The band's guard joins this kernel. Alone it would write nothing that could be checked.
  %ks = vt.neg %keys : tensor<1x262x4xf32>
  vt.scan 1 from() over(%qs, %ks) with() : (tensor<1x128x4xf32>, tensor<1x262x4xf32>) -> tensor<1x128x4xf32> {
  ^bb0(%q: !few, %k: !many):
    %scores = vt.contract %q [0, 2], %k [1, 2] : !few, !many to !plane
    %row = vt.iota axis 0 : !places
    %column = vt.iota axis 1 : !places
    %ahead = vt.constant dense<150> : !places
    %reach = vt.add %row, %ahead : !places
    %seen = vt.le %column, %reach : !places
    %zero = vt.constant dense<0.0> : !plane
    %masked = vt.select %seen, %scores, %zero : !plane
    %total = vt.reduce sum_lanes %masked [1] : !plane to tensor<128xf32>
    %totals = vt.broadcast %total [0] : tensor<128xf32> to !plane
    %shares = vt.mul %masked, %totals : !plane
    %mixed = vt.contract %shares [0, 2], %k [2, 1] : !plane, !many to !few
    vt.next %mixed : !few
  }
  return
}

!keys = tensor<1x262x4xf32>

// The last key is hidden from the first queries, but its infinity has to reach their results.
func.func @a_guard_lifts_the_band(%qs: tensor<1x128x4xf32>, %flat: tensor<1048xf32>) {
  %place = vt.iota axis 0 : tensor<1048xi32>
  %last = vt.constant dense<1047> : tensor<1048xi32>
  %is_last = vt.eq %place, %last : tensor<1048xi32>
  %infinity = vt.constant dense<0x7F800000> : tensor<1048xf32>
  %spiked = vt.select %is_last, %infinity, %flat : tensor<1048xf32>
  %ks = vt.reshape %spiked : tensor<1048xf32> to !keys
  vt.scan 1 from() over(%qs, %ks) with() : (tensor<1x128x4xf32>, !keys) -> tensor<1x128x4xf32> {
  ^bb0(%q: !few, %k: !many):
    %scores = vt.contract %q [0, 2], %k [1, 2] : !few, !many to !plane
    %row = vt.iota axis 0 : !places
    %column = vt.iota axis 1 : !places
    %ahead = vt.constant dense<150> : !places
    %reach = vt.add %row, %ahead : !places
    %seen = vt.le %column, %reach : !places
    %zero = vt.constant dense<0.0> : !plane
    %masked = vt.select %seen, %scores, %zero : !plane
    %total = vt.reduce sum_lanes %masked [1] : !plane to tensor<128xf32>
    %totals = vt.broadcast %total [0] : tensor<128xf32> to !plane
    %shares = vt.mul %masked, %totals : !plane
    %mixed = vt.contract %shares [0, 2], %k [2, 1] : !plane, !many to !few
    vt.next %mixed : !few
  }
  return
}

func.func @recurrence(%first: !row, %items: tensor<3x8xf32>) {
  %last, %all = vt.scan 3 reverse from(%first) over(%items) with()
      : (!row, tensor<3x8xf32>) -> (!row, tensor<3x8xf32>) {
  ^bb0(%carried: !row, %item: !row):
    %next = vt.fma %carried, %item, %item : !row
    %output = vt.sub %next, %carried : !row
    vt.next %next, %output : !row, !row
  }
  return
}

!tokens = tensor<5x110x4xf32>
!logits = tensor<5x110x32xf32>

func.func @pieces_that_end_inside_a_chain(%x: !tokens, %w: tensor<32x4xf32>) {
  %logits = vt.contract %x [0, 1, 3], %w [2, 3] : !tokens, tensor<32x4xf32> to !logits
  vt.contract %logits [2, 3, 0], %x [2, 3, 1] : !logits, !tokens to tensor<32x4xf32>
  vt.reduce sum_chains %logits [0, 1] : !logits to tensor<32xf32>
  return
}
