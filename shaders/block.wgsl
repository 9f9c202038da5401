// A residual block, fused: output = input + pointwise(max(spatial(input), 0)). The hidden channels
// never reach memory. The pointwise weights follow the spatial ones.
//
// shared/convolution.wgsl says what a thread owns. The one barrier publishes the hidden channels,
// which are written once and then only read.

// [quad][pixel]
var<workgroup> hidden: array<vec4f, 64u * OUTPUTS>;

const POINTWISE = (4u * TAPS * INPUTS + 1u) * OUTPUTS;

fn keep(at: u32, tile: Tile) {
    hidden[at] = max(tile.r0, vec4f());
    hidden[at + 16u] = max(tile.r1, vec4f());
    hidden[at + 32u] = max(tile.r2, vec4f());
    hidden[at + 48u] = max(tile.r3, vec4f());
}

fn finish(quad: u32, pixels: vec4u, tile: Tile) {
    let before = read_quad(quad, pixels);
    write_pixel(quad, pixels.x, before[0] + tile.r0);
    write_pixel(quad, pixels.y, before[1] + tile.r1);
    write_pixel(quad, pixels.z, before[2] + tile.r2);
    write_pixel(quad, pixels.w, before[3] + tile.r3);
}

@compute @workgroup_size(16, OUTPUTS / 2u)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let pixels = own_pixels(id.x, local.x);
    let quad = 2u * local.y;
    let spatial = convolved(pixels, quad);
    keep(64u * quad + local.x, spatial.low);
    keep(64u * quad + 64u + local.x, spatial.high);
    workgroupBarrier();

    var sums = biases(POINTWISE + 4u * INPUTS * OUTPUTS + quad);
    for (var i = 0u; i < INPUTS; i++) {
        let at = 64u * i + local.x;
        let channels = mat4x4f(hidden[at], hidden[at + 16u], hidden[at + 32u], hidden[at + 48u]);
        sums = add_quad(sums, channels, POINTWISE + 4u * i * OUTPUTS + quad);
    }
    finish(quad, pixels, sums.low);
    finish(quad + 1u, pixels, sums.high);
}
