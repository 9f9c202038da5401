// The second half of separable resampling: down the columns, and packed for the bus.
//
// A thread owns four neighbouring levels of the flat strip, which may straddle two rows. The
// kernel is bound by memory, and has no barrier.

@group(0) @binding(3) var<storage, read> rows: array<f32>;

fn level(index: u32) -> f32 {
    let row = strip.output_first + min(index / strip.output_len, strip.output_rows - 1u);
    let tap = row % strip.output_height * (1u + strip.taps_down);
    let top = row / strip.output_height * strip.input_height + taps[tap] - strip.input_first;
    let first = top * strip.output_len + index % strip.output_len;
    var sum = 0.0;
    for (var i = 0u; i < strip.taps_down; i++) {
        sum = fma(bitcast<f32>(taps[tap + 1u + i]), rows[first + i * strip.output_len], sum);
    }
    return sum;
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let at = 4u * id.x;
    if at < strip.output_rows * strip.output_len {
        write_levels(id.x, vec4f(level(at), level(at + 1u), level(at + 2u), level(at + 3u)));
    }
}
