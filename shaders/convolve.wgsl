// One convolution of a field, and one of several ways to FINISH each result with a second field.
// With transposed weights it also takes a gradient back through a layer.
//
// shared/convolution.wgsl says what a thread owns. There is no barrier.

@group(0) @binding(4) var<storage, read> other: array<vec4f>;

// The cases are those of `Finish` in shader.rs.
fn finished(quad: u32, pixel: u32, sum: vec4f) -> vec4f {
    var values = sum;
    switch FINISH {
        case 1u: { values = max(sum, vec4f()); }
        case 2u: { values += other[quad * batch.plane + pixel]; }
        case 3u: { values += other[pixel % (batch.width * batch.height) * OUTPUTS + quad]; }
        case 4u: { values *= other[SHARE_QUAD * batch.plane + pixel].y; }
        case 5u: { values = select(vec4f(), sum, other[quad * batch.plane + pixel] > vec4f()); }
        default: {}
    }
    return values;
}

@compute @workgroup_size(16, OUTPUTS / QUADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_id) local: vec3u) {
    let pixels = near_pixels(id.x, local.x);
    let quad = QUADS * local.y;
    write_sums(quad, pixels, convolved(pixels, quad));
}
