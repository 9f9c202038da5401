// Operands of moments.wgsl: a layer's input under each of its TAPS, then a row of ones; and the
// gradient of its output. Their product is the gradient of its weights and biases. A site is a run
// of pixels, and fold.wgsl adds the sites up.

const INPUTS = (HEIGHT - 1u) / TAPS;

// Fields, read a channel at a time.
@group(0) @binding(2) var<storage, read> inputs: array<f32>;
@group(0) @binding(3) var<storage, read> slopes: array<f32>;

fn samples(site: u32, quad: u32) -> vec4u {
    return min(vec4u(4u * (site * batch.quads + quad)) + vec4u(0u, 1u, 2u, 3u), vec4u(batch.pixels));
}

fn indices(channel: u32, pixels: vec4u) -> vec4u {
    return 4u * (channel / 4u * batch.plane + pixels) + channel % 4u;
}

fn left(site: u32, matrix: u32, row: u32, quad: u32) -> vec4f {
    if row == HEIGHT - 1u {
        return vec4f(1.0);
    }
    let pixels = samples(site, quad);
    let at = indices(row % INPUTS, select(under(places(pixels), row / INPUTS), pixels, TAPS == 1u));
    return vec4f(inputs[at.x], inputs[at.y], inputs[at.z], inputs[at.w]);
}

fn right(site: u32, matrix: u32, row: u32, quad: u32) -> vec4f {
    let at = indices(row, samples(site, quad));
    return vec4f(slopes[at.x], slopes[at.y], slopes[at.z], slopes[at.w]);
}
