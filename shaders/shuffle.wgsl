// A field whose channels are each place's SIDE rows of ROW_LEN new levels, to pictures packed for
// the bus.
//
// A thread owns four neighbouring levels of the flat output, which in grey with a SIDE of 4 are one
// vec4 of the field. The kernel is bound by memory, and has no barrier.

@group(0) @binding(2) var<storage, read> field: array<vec4f>;

fn level(index: u32, row_len: u32) -> f32 {
    let x = index % row_len;
    let y = index / row_len % batch.picture_height;
    let picture = index / (row_len * batch.picture_height);
    let channel = y % SIDE * ROW_LEN + x % ROW_LEN;
    let pixel = min((picture * batch.height + y / SIDE) * batch.width + x / ROW_LEN, batch.pixels);
    return field[channel / 4u * batch.plane + pixel][channel % 4u] * (1.0 / GAIN) + 0.5;
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let at = 4u * id.x;
    let len = batch.picture_width * (ROW_LEN / SIDE);
    if at < batch.pixels / (batch.width * batch.height) * batch.picture_height * len {
        write_levels(id.x, vec4f(level(at, len), level(at + 1u, len), level(at + 2u, len), level(at + 3u, len)));
    }
}
