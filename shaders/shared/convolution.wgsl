// The gathered product of a network: TAPS taps of INPUTS quads of channels, to OUTPUTS quads.
//
// A thread owns QUADS quads (2 or 4) of PIXELS pixels (4 or 8) that lie 16 apart, and a workgroup all
// outputs of 16 threads' pixels. Each quad of inputs takes a coalesced load for each pixel and four
// broadcasts for each quad: from 128 multiply-adds for 12 loads, to 512 for 24. What a smaller
// thread does not own is left out by constant conditions.

@group(0) @binding(1) var<storage, read> input: array<vec4f>;
// [tap][input channel][OUTPUTS], and then the biases.
@group(0) @binding(2) var<storage, read> weights: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

const HAS_FAR = PIXELS == 8u;
// The pixels of a workgroup, and those from a thread's near four to its far four.
const SPAN = 16u * PIXELS;
const FAR = 64u;

// One quad of channels of a thread's pixels. A tile's rows are pixels.
struct Quad { near: Tile, far: Tile }
struct Sums { a: Quad, b: Quad, c: Quad, d: Quad }

fn near_pixels(workgroup: u32, thread: u32) -> vec4u {
    return vec4u(SPAN * workgroup + thread) + vec4u(0u, 16u, 32u, 48u);
}

fn bias(at: u32) -> Quad {
    let own = weights[at];
    return Quad(Tile(own, own, own, own), Tile(own, own, own, own));
}

fn biases(at: u32) -> Sums {
    return Sums(bias(at), bias(at + 1u), bias(at + QUADS - 2u), bias(at + QUADS - 1u));
}

fn add_tile(sums: Tile, pixels: Tile, rows: mat4x4f) -> Tile {
    let channels = transpose(mat4x4f(pixels.r0, pixels.r1, pixels.r2, pixels.r3));
    var tile = sums;
    add_outer(&tile, channels[0], rows[0]);
    add_outer(&tile, channels[1], rows[1]);
    add_outer(&tile, channels[2], rows[2]);
    add_outer(&tile, channels[3], rows[3]);
    return tile;
}

fn add_quad(sums: Quad, inputs: Quad, at: u32) -> Quad {
    let rows = mat4x4f(weights[at], weights[at + OUTPUTS], weights[at + 2u * OUTPUTS], weights[at + 3u * OUTPUTS]);
    var quad = sums;
    quad.near = add_tile(sums.near, inputs.near, rows);
    if HAS_FAR {
        quad.far = add_tile(sums.far, inputs.far, rows);
    }
    return quad;
}

// Adds one quad of input channels, times the four rows of weights from `at`.
fn add_inputs(before: Sums, inputs: Quad, at: u32) -> Sums {
    var sums = before;
    sums.a = add_quad(sums.a, inputs, at);
    sums.b = add_quad(sums.b, inputs, at + 1u);
    if QUADS == 4u {
        sums.c = add_quad(sums.c, inputs, at + 2u);
        sums.d = add_quad(sums.d, inputs, at + 3u);
    }
    return sums;
}

fn read_tile(quad: u32, pixels: vec4u) -> Tile {
    let at = quad * batch.plane + pixels;
    return Tile(input[at.x], input[at.y], input[at.z], input[at.w]);
}

fn convolved(pixels: vec4u, quad: u32) -> Sums {
    let near_places = places(pixels);
    let far_places = places(pixels + FAR);
    var sums = biases(4u * TAPS * INPUTS * OUTPUTS + quad);
    for (var tap = 0u; tap < TAPS; tap++) {
        let near = select(under(near_places, tap), pixels, TAPS == 1u);
        let far = select(under(far_places, tap), pixels + FAR, TAPS == 1u);
        for (var i = 0u; i < INPUTS; i++) {
            var inputs = Quad(read_tile(i, near), Tile());
            if HAS_FAR {
                inputs.far = read_tile(i, far);
            }
            sums = add_inputs(sums, inputs, 4u * (tap * INPUTS + i) * OUTPUTS + quad);
        }
    }
    return sums;
}

// Each kernel has its own `finished(quad, pixel, sum)`.
fn write_pixel(quad: u32, pixel: u32, sum: vec4f) {
    output[quad * batch.plane + pixel] = select(vec4f(), finished(quad, pixel, sum), pixel < batch.pixels);
}

fn write_tile(quad: u32, pixels: vec4u, tile: Tile) {
    write_pixel(quad, pixels.x, tile.r0);
    write_pixel(quad, pixels.y, tile.r1);
    write_pixel(quad, pixels.z, tile.r2);
    write_pixel(quad, pixels.w, tile.r3);
}

fn write_quad(quad: u32, pixels: vec4u, sums: Quad) {
    write_tile(quad, pixels, sums.near);
    if HAS_FAR {
        write_tile(quad, pixels + FAR, sums.far);
    }
}

fn write_sums(quad: u32, pixels: vec4u, sums: Sums) {
    write_quad(quad, pixels, sums.a);
    write_quad(quad + 1u, pixels, sums.b);
    if QUADS == 4u {
        write_quad(quad + 2u, pixels, sums.c);
        write_quad(quad + 3u, pixels, sums.d);
    }
}
