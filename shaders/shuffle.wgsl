// A field whose channels are each place's SIDE rows of ROW_LEN new levels, to pictures packed for
// the bus.
//
// A thread owns four neighbouring levels of the flat output. Where rows and places hold whole fours,
// as in grey with a SIDE of 4, they are one vec4 of the field, and take one load and one set of
// divisions. The kernel is bound by memory, and has no barrier.

@group(0) @binding(2) var<storage, read> field: array<vec4f>;

// A level's vec4 in the field, and its place in that.
fn source(index: u32, row_len: u32) -> vec2u {
    let x = index % row_len;
    let y = index / row_len % batch.picture_height;
    let picture = index / (row_len * batch.picture_height);
    let channel = y % SIDE * ROW_LEN + x % ROW_LEN;
    let pixel = min((picture * batch.height + y / SIDE) * batch.width + x / ROW_LEN, batch.pixels);
    return vec2u(channel / 4u * batch.plane + pixel, channel % 4u);
}

fn value(index: u32, row_len: u32) -> f32 {
    let at = source(index, row_len);
    return field[at.x][at.y];
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let at = 4u * id.x;
    let len = batch.picture_width * (ROW_LEN / SIDE);
    if at >= batch.pixels / (batch.width * batch.height) * batch.picture_height * len {
        return;
    }
    var values: vec4f;
    if ROW_LEN % 4u == 0u && len % 4u == 0u {
        values = field[source(at, len).x];
    } else {
        values = vec4f(value(at, len), value(at + 1u, len), value(at + 2u, len), value(at + 3u, len));
    }
    write_levels(id.x, values * (1.0 / GAIN) + 0.5);
}
