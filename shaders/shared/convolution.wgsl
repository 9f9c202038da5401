// The gathered product of a network: TAPS taps of INPUTS quads of channels, to OUTPUTS quads.
//
// A workgroup owns all outputs of 64 pixels. A thread owns two quads of four pixels that lie 16
// apart: 128 multiply-adds for four coalesced loads and eight broadcasts.

@group(0) @binding(1) var<storage, read> input: array<vec4f>;
// [tap][input channel][OUTPUTS], and then the biases.
@group(0) @binding(2) var<storage, read> weights: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> output: array<vec4f>;

// Two quads of channels. A tile's rows are pixels.
struct Sums { low: Tile, high: Tile }

fn own_pixels(workgroup: u32, thread: u32) -> vec4u {
    return vec4u(64u * workgroup + thread) + vec4u(0u, 16u, 32u, 48u);
}

fn biases(at: u32) -> Sums {
    let low = weights[at];
    let high = weights[at + 1u];
    return Sums(Tile(low, low, low, low), Tile(high, high, high, high));
}

// Adds one quad of input channels, a column for each pixel, times the four rows of weights from `at`.
fn add_quad(sums: Sums, pixels: mat4x4f, at: u32) -> Sums {
    let channels = transpose(pixels);
    var low = sums.low;
    var high = sums.high;
    add_outer(&low, channels[0], weights[at]);
    add_outer(&high, channels[0], weights[at + 1u]);
    add_outer(&low, channels[1], weights[at + OUTPUTS]);
    add_outer(&high, channels[1], weights[at + OUTPUTS + 1u]);
    add_outer(&low, channels[2], weights[at + 2u * OUTPUTS]);
    add_outer(&high, channels[2], weights[at + 2u * OUTPUTS + 1u]);
    add_outer(&low, channels[3], weights[at + 3u * OUTPUTS]);
    add_outer(&high, channels[3], weights[at + 3u * OUTPUTS + 1u]);
    return Sums(low, high);
}

fn read_quad(quad: u32, pixels: vec4u) -> mat4x4f {
    let at = quad * batch.plane + pixels;
    return mat4x4f(input[at.x], input[at.y], input[at.z], input[at.w]);
}

fn convolved(pixels: vec4u, quad: u32) -> Sums {
    let at = places(pixels);
    var sums = biases(4u * TAPS * INPUTS * OUTPUTS + quad);
    for (var tap = 0u; tap < TAPS; tap++) {
        let sources = select(under(at, tap), pixels, TAPS == 1u);
        for (var i = 0u; i < INPUTS; i++) {
            sums = add_quad(sums, read_quad(i, sources), 4u * (tap * INPUTS + i) * OUTPUTS + quad);
        }
    }
    return sums;
}

fn write_pixel(quad: u32, pixel: u32, values: vec4f) {
    output[quad * batch.plane + pixel] = select(vec4f(), values, pixel < batch.pixels);
}
