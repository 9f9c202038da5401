// Each picture's mean squared error, and the gradient of ln(error + FLOOR) by the network's detail.
//
// A workgroup owns one picture, and a thread every 256th of its pixels. The one barrier publishes
// the threads' sums, which are written once; each thread then adds them all, in order.

// The targets are the `input` of shared/read.wgsl. The other fields have a channel for each new level.
@group(0) @binding(2) var<storage, read> results: array<vec4f>;
@group(0) @binding(3) var<storage, read> windows: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> slopes: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> errors: array<f32>;

const LEVELS = SIDE * ROW_LEN;
const QUADS = (LEVELS + 3u) / 4u;

var<workgroup> sums: array<f32, 256>;

fn misses(pixel: u32, quad: u32) -> vec4f {
    let channels = vec4u(4u * quad) + vec4u(0u, 1u, 2u, 3u);
    let real = min(channels, vec4u(LEVELS - 1u));
    let at = ((pixel / batch.width * SIDE + real / ROW_LEN) * batch.width + pixel % batch.width) * ROW_LEN + real % ROW_LEN;
    let wanted = vec4f(read_level(at.x), read_level(at.y), read_level(at.z), read_level(at.w));
    return select(vec4f(), results[quad * batch.plane + pixel] * (1.0 / GAIN) + 0.5 - wanted, channels == real);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let area = batch.width * batch.height;
    let end = (id.x + 1u) * area;
    var own = 0.0;
    for (var pixel = id.x * area + thread; pixel < end; pixel += 256u) {
        for (var quad = 0u; quad < QUADS; quad++) {
            let miss = misses(pixel, quad);
            own += dot(miss, miss);
        }
    }
    sums[thread] = own;
    workgroupBarrier();

    let len = f32(area * LEVELS);
    var error = 0.0;
    for (var i = 0u; i < 256u; i++) {
        error += sums[i] / len;
    }
    if thread == 0u {
        errors[id.x] = error;
    }
    for (var pixel = id.x * area + thread; pixel < end; pixel += 256u) {
        var share = 1.0;
        if WINDOWS != 0u {
            share = windows[SHARE_QUAD * batch.plane + pixel].y;
        }
        let factor = share * 2.0 / (GAIN * len * (error + FLOOR));
        for (var quad = 0u; quad < QUADS; quad++) {
            slopes[quad * batch.plane + pixel] = factor * misses(pixel, quad);
        }
    }
}
