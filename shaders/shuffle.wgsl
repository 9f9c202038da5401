// A field whose channels are each pixel's SCALE x SCALE new pixels, to pictures packed for the bus.
//
// A thread owns four neighbouring levels of the flat output, which at a scale of 4 are one vec4 of
// the field. The kernel is bound by memory, and has no barrier.

@group(0) @binding(2) var<storage, read> field: array<vec4f>;

fn level(index: u32) -> f32 {
    let x = index % (SCALE * batch.width);
    let y = index / (SCALE * batch.width);
    let channel = y % SCALE * SCALE + x % SCALE;
    let pixel = min(y / SCALE * batch.width + x / SCALE, batch.pixels);
    return field[channel / 4u * batch.plane + pixel][channel % 4u] * (1.0 / GAIN) + 0.5;
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let at = 4u * id.x;
    if at < batch.pixels * SCALE * SCALE {
        write_levels(id.x, vec4f(level(at), level(at + 1u), level(at + 2u), level(at + 3u)));
    }
}
