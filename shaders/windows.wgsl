// Pictures to a field of 32 channels: each pixel's 5x5 window with the edge repeated, and then its
// share of detail, which is zero where the window is flat.
//
// A thread owns one pixel. The kernel is bound by memory, and has no barrier.

@group(0) @binding(2) var<storage, read_write> windows: array<vec4f>;

fn level(pixel: u32, channel: u32) -> f32 {
    let size = vec2u(batch.width, batch.height);
    let own = vec2u(pixel % size.x, pixel / size.x % size.y);
    let other = clamp(own + vec2u(channel % 5u, channel / 5u), vec2u(2u), size + 1u) - 2u;
    return (read_level(pixel + (other.y - own.y) * size.x + other.x - own.x) - 0.5) * GAIN;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let real = id.x < batch.pixels;
    let pixel = select(0u, id.x, real);
    let centre = level(pixel, 12u);
    let last = level(pixel, 24u);
    var farthest = vec4f(abs(last - centre));
    for (var quad = 0u; quad < SHARE_QUAD; quad++) {
        let first = 4u * quad;
        let levels = vec4f(level(pixel, first), level(pixel, first + 1u), level(pixel, first + 2u), level(pixel, first + 3u));
        farthest = max(farthest, abs(levels - centre));
        windows[quad * batch.plane + id.x] = select(vec4f(), levels, real);
    }
    let share = min(1.0, ACTIVITY * max(max(farthest.x, farthest.y), max(farthest.z, farthest.w)));
    windows[SHARE_QUAD * batch.plane + id.x] = select(vec4f(), vec4f(last, share, 0.0, 0.0), real);
    windows[(SHARE_QUAD + 1u) * batch.plane + id.x] = vec4f();
}
