// Operands of moments.wgsl: posterior * [code - centre; 1] and [code - centre; 1]. Their product
// holds a component's mass, first moments and second moments (Lin and Tang, Eq. 23-27).

const DIM = WIDTH - 1u;
const CODE_ROWS = (DIM + 3u) / 4u * 4u;

// [site][CODE_ROWS][quad] and [site][COMPONENTS][DIM], for each side.
@group(0) @binding(2) var<storage, read> left_codes: array<vec4f>;
@group(0) @binding(3) var<storage, read> left_centres: array<f32>;
@group(0) @binding(4) var<storage, read> right_codes: array<vec4f>;
@group(0) @binding(5) var<storage, read> right_centres: array<f32>;
// [site][COMPONENTS][quad]
@group(0) @binding(6) var<storage, read> posteriors: array<vec4f>;

fn left(site: u32, matrix: u32, row: u32, quad: u32) -> vec4f {
    let posterior = posteriors[matrix * batch.quads + quad];
    if row == DIM {
        return posterior;
    }
    return posterior * (left_codes[(site * CODE_ROWS + row) * batch.quads + quad] - left_centres[matrix * DIM + row]);
}

fn right(site: u32, matrix: u32, row: u32, quad: u32) -> vec4f {
    if row == DIM {
        return vec4f(1.0);
    }
    return right_codes[(site * CODE_ROWS + row) * batch.quads + quad] - right_centres[matrix * DIM + row];
}
