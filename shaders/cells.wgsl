// Pictures to a field: each cell of SIDE rows of ROW_LEN levels becomes the channels of one place,
// with the picture's edge repeated.
//
// A thread owns one place. The kernel is bound by memory, and has no barrier.

@group(0) @binding(2) var<storage, read_write> cells: array<vec4f>;

const COLOURS = ROW_LEN / SIDE;

fn level(pixel: u32, index: u32) -> f32 {
    let channel = min(index, SIDE * ROW_LEN - 1u);
    let x = min(pixel % batch.width * SIDE + channel % ROW_LEN / COLOURS, batch.picture_width - 1u);
    let y = min(pixel / batch.width % batch.height * SIDE + channel / ROW_LEN, batch.picture_height - 1u);
    let row = pixel / (batch.width * batch.height) * batch.picture_height + y;
    return (read_level((row * batch.picture_width + x) * COLOURS + channel % COLOURS) - 0.5) * GAIN;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let real = id.x < batch.pixels;
    let pixel = select(0u, id.x, real);
    for (var first = 0u; first < (SIDE * ROW_LEN + 15u) / 16u * 16u; first += 4u) {
        let levels = vec4f(level(pixel, first), level(pixel, first + 1u), level(pixel, first + 2u), level(pixel, first + 3u));
        cells[first / 4u * batch.plane + id.x] = select(vec4f(), levels, real);
    }
}
