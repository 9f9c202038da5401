// A residual block, fused: output = input + pointwise(max(spatial(input), 0)). The hidden channels
// never reach memory. The pointwise weights follow the spatial ones.
//
// shared/convolution.wgsl says what a thread owns. The one barrier publishes the hidden channels,
// which are written once and then only read.

// [quad][pixel]
var<workgroup> hidden: array<vec4f, SPAN * OUTPUTS>;

const POINTWISE = (4u * TAPS * INPUTS + 1u) * OUTPUTS;

fn keep_tile(at: u32, tile: Tile) {
    hidden[at] = max(tile.r0, vec4f());
    hidden[at + 16u] = max(tile.r1, vec4f());
    hidden[at + 32u] = max(tile.r2, vec4f());
    hidden[at + 48u] = max(tile.r3, vec4f());
}

fn keep(at: u32, sums: Quad) {
    keep_tile(at, sums.near);
    if HAS_FAR {
        keep_tile(at + FAR, sums.far);
    }
}

fn kept(at: u32) -> Tile {
    return Tile(hidden[at], hidden[at + 16u], hidden[at + 32u], hidden[at + 48u]);
}

fn finished(quad: u32, pixel: u32, sum: vec4f) -> vec4f {
    return input[quad * batch.plane + pixel] + sum;
}

@compute @workgroup_size(16, OUTPUTS / QUADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let pixels = near_pixels(id.x, local.x);
    let quad = QUADS * local.y;
    let spatial = convolved(pixels, quad);
    let own = SPAN * quad + local.x;
    keep(own, spatial.a);
    keep(own + SPAN, spatial.b);
    if QUADS == 4u {
        keep(own + 2u * SPAN, spatial.c);
        keep(own + 3u * SPAN, spatial.d);
    }
    workgroupBarrier();

    var sums = biases(POINTWISE + 4u * INPUTS * OUTPUTS + quad);
    for (var i = 0u; i < INPUTS; i++) {
        var inputs = Quad(kept(SPAN * i + local.x), Tile());
        if HAS_FAR {
            inputs.far = kept(SPAN * i + local.x + FAR);
        }
        sums = add_inputs(sums, inputs, POINTWISE + 4u * i * OUTPUTS + quad);
    }
    write_sums(quad, pixels, sums);
}
