// Adds partial sums up in order, into their place in a gradient, and zeroes them for their next use:
// gradient[offset + i * rows + row] = sum over part of parts[row * pitch + part * len + i].
//
// A thread owns one vec4 of the gradient. The kernel is bound by memory, and has no barrier.

struct Fold { offset: u32, len: u32, parts: u32, rows: u32, pitch: u32 }

@group(0) @binding(0) var<uniform> fold: Fold;
@group(0) @binding(1) var<storage, read_write> parts: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> gradient: array<vec4f>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= fold.len {
        return;
    }
    var sum = vec4f();
    for (var part = 0u; part < fold.parts; part++) {
        let at = id.y * fold.pitch + part * fold.len + id.x;
        sum += parts[at];
        parts[at] = vec4f();
    }
    gradient[fold.offset + id.x * fold.rows + id.y] = sum;
}
