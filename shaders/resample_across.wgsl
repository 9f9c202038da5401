// The first half of separable resampling: each input row to the output's width.
//
// A thread owns one level. The kernel is bound by memory, and has no barrier.

@group(0) @binding(3) var<storage, read_write> rows: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x / strip.output_len;
    let level = id.x % strip.output_len;
    if row >= strip.input_rows {
        return;
    }
    let tap = level / strip.channels * (1u + strip.taps_across);
    let first = row * strip.input_len + taps[tap] * strip.channels + level % strip.channels;
    var sum = 0.0;
    for (var i = 0u; i < strip.taps_across; i++) {
        sum = fma(bitcast<f32>(taps[tap + 1u + i]), read_level(first + i * strip.channels), sum);
    }
    rows[id.x] = sum;
}
